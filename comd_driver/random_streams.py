"""CoMD's random numbers: a private stream per atom, so the start is the same on any ranks."""

import numpy as np
from numpy.typing import NDArray

from comd_driver.arrays import Doubles, Ids

_MULTIPLIER = np.uint64(437799614237992725)
_MODULUS = np.uint64(2**61 - 1)
_HASH_MULTIPLIER = np.uint32(2654435761)
_WARM_UP_DRAWS = 10


class Streams:
    def __init__(self, ids: Ids, tag: int) -> None:
        self.states = _hash(ids) << np.uint64(32) | _hash(ids + tag)
        for _ in range(_WARM_UP_DRAWS):
            self.states = _advance(self.states)

    def uniform(self, chosen: slice | NDArray[np.intp] = slice(None)) -> Doubles:
        self.states[chosen] = _advance(self.states[chosen])
        return self.states[chosen].astype(np.float64) * 2.0**-61

    def normal(self) -> Doubles:
        """The polar method. CoMD keeps the second deviate of each pair and discards the first."""
        deviates = np.empty(len(self.states))
        waiting = np.arange(len(self.states))
        while len(waiting):
            first, second = 2 * self.uniform(waiting) - 1, 2 * self.uniform(waiting) - 1
            radius2 = first * first + second * second
            inside = (radius2 > 0) & (radius2 < 1)
            kept = radius2[inside]
            deviates[waiting[inside]] = second[inside] * np.sqrt(-2 * np.log(kept) / kept)
            waiting = waiting[~inside]
        return deviates


def _hash(keys: Ids) -> NDArray[np.uint64]:
    return (keys.astype(np.uint32) * _HASH_MULTIPLIER).astype(np.uint64)


def _advance(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    # The product wraps at 64 bits before the modulus is taken, as it does in CoMD.
    return states * _MULTIPLIER % _MODULUS
