import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.spans import Spans

class Graph:
    def __init__(
        self,
        row_bytes: NDArray[np.uint8],
        links: NDArray[np.int32],
        first_rows: NDArray[np.int64],
        communicator_sizes: NDArray[np.int32],
        *,
        reduce_function: int,
        claimed_receive_function: int,
        by_request: bool,
    ) -> None: ...
    @property
    def faults(self) -> dict[str, int]: ...
    def replay(self, window: Spans, begins: NDArray[np.int64], finishes: NDArray[np.int64]) -> int:
        """Makes `finishes` ideal, and returns how many calls had to be let pass."""
    def find_waits(self, tolerance_ns: int, firsts: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Fills in where each rank's waits begin, and then where the last one's end."""
    def walk_back(
        self, wait_bytes: NDArray[np.uint8], firsts: NDArray[np.int64], rank: int, time: int
    ) -> tuple[int, int]:
        """Marks the critical path to `rank` at `time`; returns its first rank, and until when."""
