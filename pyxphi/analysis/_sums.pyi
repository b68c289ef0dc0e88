from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.spans import Spans

def add_overlaps(
    within: Spans,
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    paths: NDArray[np.uint32],
    threads: NDArray[np.uint16],
    totals: NDArray[np.int64],
) -> None:
    """Adds to its path's total how much of each event of thread 0 lies `within` some spans."""

def add_device_work(
    rows: NDArray[Any],
    within: Spans,
    sites: NDArray[np.int64],
    device_bits: NDArray[np.int64],
    sums: NDArray[np.int64],
) -> None:
    """`sums` is by path or, after the paths, by place in the sorted `sites`; then by activity.

    It holds rows, time and bytes; then masks of the reasons, timings and `device_bits` seen.
    """

class CallSums:
    def __init__(
        self, scope: Spans, by_function: NDArray[np.int64], by_receiver: NDArray[np.int64]
    ) -> None: ...
    @property
    def other_threads_ns(self) -> int: ...
    @property
    def between_polls_ns(self) -> int: ...
    @property
    def setup_ns(self) -> int: ...
    @property
    def unknown_ns(self) -> int: ...
    @property
    def first_thread_messages(self) -> int: ...
    @property
    def other_threads_messages(self) -> int: ...
    def add(
        self, row_bytes: NDArray[np.uint8], starts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> int: ...
