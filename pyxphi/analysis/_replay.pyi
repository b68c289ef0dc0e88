import numpy as np
from numpy.typing import NDArray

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
    def replay(
        self,
        window_starts: NDArray[np.int64],
        window_ends: NDArray[np.int64],
        lengths_before: NDArray[np.int64],
        begins: NDArray[np.int64],
        finishes: NDArray[np.int64],
        scratch: NDArray[np.int64],
    ) -> int: ...
    def find_causes(self, tolerance_ns: int, causes: NDArray[np.int32]) -> None: ...
    def find_starts_of_waiting(
        self, rank: int, rows: NDArray[np.int64], starts: NDArray[np.int64]
    ) -> None: ...

def walk_back(
    first_waits: NDArray[np.int64],
    wait_ends: NDArray[np.int64],
    awaited_ranks: NDArray[np.int32],
    rank: int,
    time: int,
    cursors: NDArray[np.int64],
    path: NDArray[np.int64],
) -> int: ...
