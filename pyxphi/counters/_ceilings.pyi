from mmap import mmap

def instruction_set() -> str: ...
def multiply_add(deadline_ns: int) -> float:
    """The FLOP done by `deadline_ns` of CLOCK_MONOTONIC."""

def touch(memory: mmap) -> None: ...
def triad(memory: mmap, in_place: bool, deadline_ns: int) -> float:
    """The bytes moved, as STREAM counts them, in whole passes until `deadline_ns`."""
