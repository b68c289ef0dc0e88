"""Sets of whole numbers, such as CPUs and ranks, as bit masks and as text."""

from collections.abc import Iterable
from functools import reduce
from itertools import groupby
from operator import or_


def set_bits(masks: Iterable[int]) -> list[int]:
    """Returns the numbers of the bits that are set in any of the masks."""
    mask = reduce(or_, masks, 0)
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def ranges_text(numbers: Iterable[int]) -> str:
    """Writes sorted numbers as "0-3,8"."""
    groups = groupby(enumerate(numbers), lambda it: it[1] - it[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
