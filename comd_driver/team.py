"""A rank's OpenMP threads."""

import pyxphi
from comd_driver import _kernels


class Team:
    """As a `with` block round a threaded kernel, it reports each thread's useful time."""

    def __init__(self, threads: int) -> None:
        self.native = _kernels.Team(threads)
        self._is_threaded = threads > 1

    def __enter__(self) -> _kernels.Team:
        return self.native

    def __exit__(self, *exception: object) -> None:
        if self._is_threaded:
            pyxphi.parallel_region(*self.native.take_times())
