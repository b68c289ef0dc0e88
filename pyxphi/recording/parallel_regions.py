"""Lets a threaded kernel say how long each of its threads worked."""

from collections.abc import Iterable
from typing import SupportsFloat

from pyxphi.log.mpi_tables import PARALLEL_REGIONS
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.session import current_context

_MOST_THREADS = 65535
_LONGEST_S = 1e9


def parallel_region(useful_s: Iterable[SupportsFloat], elapsed_s: float) -> None:
    """Report a parallel region that has just ended, for the hybrid MPI + threads metrics.

    `useful_s` has the seconds that each thread spent working, and not waiting for the others; the
    calling thread comes first. `elapsed_s` is the time from the fork to the join.
    """
    context = current_context()
    if context is None:
        return
    end_ticks = _recorder.ticks()
    try:
        *useful_ns, elapsed_ns = map(_nanoseconds, (*useful_s, elapsed_s))
        if not 1 <= len(useful_ns) <= _MOST_THREADS:
            raise ValueError(f"{len(useful_ns)} threads")
    except (TypeError, ValueError) as error:
        warn_once(
            "parallel_region",
            f"parallel_region() needs times in seconds for 1 to {_MOST_THREADS} threads, and "
            f"ignores a call with anything else ({error})",
        )
        return
    writer = context.journal.open_table(PARALLEL_REGIONS)
    for member, own_ns in enumerate(useful_ns):
        writer.append(end_ticks, elapsed_ns, own_ns, member, len(useful_ns))


def _nanoseconds(seconds: SupportsFloat) -> int:
    if not 0 <= float(seconds) <= _LONGEST_S:
        raise ValueError(f"{seconds} s")
    return round(float(seconds) * 1e9)
