from collections.abc import Callable, Sequence
from typing import TypedDict, type_check_only

from comd_driver.arrays import Doubles, Floats, Indices
from comd_driver.cells import Cells
from comd_driver.potential import Potential

HAS_OPENMP: bool

@type_check_only
class _Totals(TypedDict):
    listed: int
    near: int
    energy_ev: float
    beyond_table: int

def vector_paths() -> list[str]:
    """The paths that this processor can run, fastest first."""

def sort_into_cells(positions: Doubles, cells: Cells) -> None:
    """Fills the `starts` and the `order` of `cells`."""

class Packer:
    """`pack` copies the `chosen` atoms, which ascend. Positions are shifted; slopes are not."""

    def __new__(
        cls, source: Doubles, chosen: Indices, packed: Doubles, shift: Sequence[float]
    ) -> Packer: ...
    def pack(self) -> None: ...

class Team:
    """A rank's OpenMP threads, and a `with` block round their kernels.

    With several threads the block ends by calling `report` with seconds: each thread's at work,
    and those from forks to joins.
    """

    def __new__(cls, threads: int, report: Callable[[list[float], float], None]) -> Team: ...
    def __enter__(self) -> Team: ...
    def __exit__(self, error_type: object, error: object, traceback: object) -> None: ...
    def kick(self, momenta: Doubles, forces: Doubles, dt_fs: float) -> None: ...
    def drift(
        self, positions: Doubles, momenta: Doubles, anchors: Floats, dt_per_mass: float
    ) -> float:
        """The largest squared distance of an atom from its anchor afterwards."""

class HostForce:
    def __new__(cls, team: Team, potential: Potential, path: str) -> HostForce: ...
    def list_neighbours(self, positions: Doubles, owned: int, cells: Cells) -> None: ...
    def pair_pass(
        self, positions: Doubles, forces: Doubles, slopes: Doubles, with_energy: bool
    ) -> int:
        """Returns how many pairs were within the cutoff."""

    def embedding_pass(self, positions: Doubles, forces: Doubles, slopes: Doubles) -> None: ...
    def totals(self) -> _Totals: ...
