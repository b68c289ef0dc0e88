from mmap import mmap

import numpy as np
from numpy.typing import NDArray

def instruction_set() -> str: ...
def multiply_add(deadline_ns: int) -> float:
    """The FLOP done by `deadline_ns` of CLOCK_MONOTONIC."""

def touch(memory: mmap) -> None: ...
def triad(memory: mmap, in_place: bool, deadline_ns: int) -> float:
    """The bytes moved, as STREAM counts them, in whole passes until `deadline_ns`."""

def work_during(spans: NDArray[np.int64], memory: mmap, stop_fd: int) -> None:
    """Works during each row of (start_ns, end_ns, is_triad), and sleeps between them.

    The work is the triad over `memory`, or else multiply-add. It ends when `stop_fd` is readable.
    """
