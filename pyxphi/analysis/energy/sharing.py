"""The rule by which ranks and threads share a sensor's joules.

1. The sensor's power is a base, which it draws with every rank outside all regions, plus a
   contribution from each thread inside a region. That contribution goes to the region.
2. The base, and whatever the model does not explain, is split equally among the occupants: the
   ranks, or the threads inside regions when those are more.
3. Regions that only ever run side by side, which no sensor could tell apart, split equally too.
"""

import numpy as np

from pyxphi.analysis.arrays import Bools, Floats
from pyxphi.analysis.energy.occupancy import OUTSIDE

# Below this share of the variation that independent ranks would give, loads move as one.
_SIDE_BY_SIDE = 0.05


def charges(load_s: Floats, share_s: Floats) -> Floats:
    """The matrix that turns each state's power into each state's joules, by rules 1 and 2."""
    matrix = np.diag(load_s)
    matrix[:, OUTSIDE] += share_s - load_s
    return matrix


def side_by_side(instant: Floats, ranks: int) -> Floats:
    """Columns of changes to the states' powers that would not alter the sum at any moment."""
    instant = np.round(instant, 12)  # sevenths do not add up to exactly 1
    size = np.abs(instant).sum(axis=0)
    # A state that was seen only a few times may share all those moments by chance.
    common = np.flatnonzero(np.count_nonzero(instant, axis=0) >= 8)
    scaled = instant[:, common] / np.sqrt(size[common])
    variation, directions = np.linalg.eigh(scaled.T @ scaled)
    occupants = ranks * max(float(np.maximum(instant, 0).sum() / max(len(instant), 1)), 1.0)
    hidden = variation < _SIDE_BY_SIDE / occupants
    changes = np.zeros((len(size), int(hidden.sum())))
    changes[common] = directions[:, hidden] / np.sqrt(size[common])[:, None]
    return changes


def equal_split(hidden: Floats, load_s: Floats, share_s: Floats) -> tuple[Floats, Bools]:
    """The matrix that applies rule 3 to the states' joules, and the states that it touches.

    Of all the splits that the `hidden` changes allow, it picks the one in which the power per
    occupant is most alike.
    """
    if not hidden.size or not share_s.sum():
        return np.eye(len(share_s)), np.zeros(len(share_s), dtype=bool)
    transfers = charges(load_s, share_s) @ hidden
    transfers -= np.outer(share_s, transfers.sum(axis=0)) / share_s.sum()
    root = np.sqrt(np.maximum(share_s, 1e-12))[:, None]
    axes, sizes, _ = np.linalg.svd(transfers / root, full_matrices=False)
    axes = axes[:, sizes > 1e-6 * max(sizes[0], 1e-300)]
    per_second = np.abs(axes / root).max(axis=1, initial=0.0) * np.sqrt(share_s.sum())
    touched = (per_second > 0.1) & ((axes**2).sum(axis=1) > 1e-3)
    return np.eye(len(share_s)) - (root * axes) @ (axes / root).T, touched
