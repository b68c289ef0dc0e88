"""The stretch of aligned time that an analysis is about."""

import difflib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis import _loops
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.mpi.setup import setup_spans
from pyxphi.analysis.spans import Spans, merged, union
from pyxphi.errors import InputError
from pyxphi.log.contents import reading


@dataclass(frozen=True, eq=False)
class Window(Spans):
    """The whole program, or when any rank is inside `region`. It has at least one interval."""

    region: str | None = None


def window_of(logs: RunLogs, region: str | None = None) -> Window:
    """The same object each time, so that it can be a key in caches."""
    return logs.cached(
        ("window", region),
        lambda: _whole_program(logs) if region is None else _inside_region(logs, region),
    )


def spans_inside(rank: AlignedRank, region: str) -> Spans:
    """When any thread of the rank is inside the region. An interval may have no length."""
    return rank.cached(("inside", region), lambda: spans_of(rank, rank.log.paths.named(region)))


def spans_of(rank: AlignedRank, is_wanted: NDArray[np.bool_]) -> Spans:
    """When any thread of the rank is on a path that `is_wanted`."""
    starts_ns, ends_ns, count = np.empty(0, np.int64), np.empty(0, np.int64), 0
    for events in rank.events() if is_wanted.any() else ():
        for side in (starts_ns, ends_ns):  # in place, since these can be the largest arrays of all
            if count + len(events) > len(side):
                side.resize(count + count // 8 + len(events), refcheck=False)
        with reading(rank.log.path):
            count = _loops.cover(events, is_wanted.view(np.uint8), starts_ns, ends_ns, count)
    for side in (starts_ns, ends_ns):
        side.resize(count, refcheck=False)
    return Spans(*union(starts_ns, ends_ns))


def _whole_program(logs: RunLogs) -> Window:
    begin_ns = min(rank.begin_ns for rank in logs.ranks)
    end_ns = max(rank.end_ns for rank in logs.ranks)
    bounds_ns = np.array([begin_ns, *(edge for span in setup_spans(logs) for edge in span), end_ns])
    starts_ns, ends_ns = bounds_ns[0::2], bounds_ns[1::2]
    kept = np.flatnonzero(ends_ns > starts_ns) if np.any(ends_ns > starts_ns) else [0]
    return Window(starts_ns[kept], ends_ns[kept])


def _inside_region(logs: RunLogs, region: str) -> Window:
    inside = merged(spans_inside(rank, region) for rank in logs.ranks)
    if not len(inside.starts_ns):
        raise InputError(f"the run has no region {region!r}; {_known_regions(logs, region)}")
    return Window(inside.starts_ns, inside.ends_ns, region)


def _known_regions(logs: RunLogs, wanted: str) -> str:
    names = {name for rank in logs.ranks for name in rank.log.paths.name[1:]} - {wanted}
    nearest = difflib.get_close_matches(wanted, names, n=8, cutoff=0)
    return f"it has {', '.join(map(repr, nearest))}" if nearest else "it has no regions at all"
