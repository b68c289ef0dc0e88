"""Lets a threaded kernel say how long each of its threads worked."""

from collections.abc import Iterable
from typing import SupportsFloat

from pyxphi.notices import warn_once
from pyxphi.recording._parallel_regions import MOST_THREADS, append_rows
from pyxphi.recording.session import current_context


def parallel_region(useful_s: Iterable[SupportsFloat], elapsed_s: float) -> None:
    """Report a parallel region that has just ended, for the hybrid MPI + threads metrics.

    `useful_s` has the seconds that each thread spent working, and not waiting for the others; the
    calling thread comes first. `elapsed_s` is the time from the fork to the join.
    """
    context = current_context()
    if context is None:
        return
    try:
        append_rows(context, useful_s, elapsed_s)
    except (TypeError, ValueError) as error:
        warn_once(
            "parallel_region",
            f"parallel_region() needs times in seconds for 1 to {MOST_THREADS} threads, and "
            f"ignores a call with anything else ({error})",
        )
