"""The work that a force pass declares, for the roofline.

Operations are those that the method needs: a root or a division is one, a fused multiply-add is
two, and idle vector lanes and the rounding of terms are none. Bytes are the least traffic to
memory: each array crosses once for reading and once for writing, and tables stay in cache.
"""

from typing import NamedTuple, TypedDict


class Counts(NamedTuple):
    atoms: int
    listed: float  # entries of the neighbour lists
    near: float  # those within the cutoff, when they were last counted


class Work(TypedDict, total=False):
    flops: float
    bytes: float


class PassCost(NamedTuple):
    atom_flops: int = 0
    listed_flops: int = 0
    near_flops: int = 0
    atom_bytes: int = 0
    listed_bytes: int = 0
    near_bytes: int = 0

    def of(self, counts: Counts) -> Work:
        atoms, listed, near = counts
        return {
            "flops": atoms * self.atom_flops + listed * self.listed_flops + near * self.near_flops,
            "bytes": atoms * self.atom_bytes + listed * self.listed_bytes + near * self.near_bytes,
        }
