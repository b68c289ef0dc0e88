"""Instructions and cycles over useful time alone. A rank that waits in MPI spins, and counts."""

from typing import NamedTuple

import numpy as np

from pyxphi.analysis.breakdown import Breakdown, RankTime, scope_of
from pyxphi.analysis.counters.by_region import event_set, path_counts
from pyxphi.analysis.counters.process import process_count
from pyxphi.analysis.profile import path_times
from pyxphi.analysis.window import Window
from pyxphi.errors import UnavailableError
from pyxphi.log.tables.counters import Role
from pyxphi.log.tables.mpi import MPI_GROUP
from pyxphi.log.tables.regions import NO_PATH

_LEAST_COVERAGE = 0.95
_MOST_IMPURITY = 0.01
_ROLES: tuple[Role, ...] = ("instructions", "cycles")


class UsefulCounts(NamedTuple):
    instructions: float
    cycles: float
    estimated: bool = False


def useful_counts(parts: Breakdown, window: Window) -> UsefulCounts:
    """Summed over ranks."""
    by_rank = [_rank_counts(parts, time, window) for time in parts.ranks if time.useful_ns]
    instructions, cycles, estimates = np.sum([UsefulCounts(0, 0), *by_rank], axis=0).tolist()
    if not (instructions > 0 and cycles > 0):
        raise UnavailableError("the counters read zero", "see `pyxphi doctor`")
    return UsefulCounts(instructions, cycles, estimates > 0)


def _rank_counts(parts: Breakdown, time: RankTime, window: Window) -> UsefulCounts:
    if (imported := time.rank.log.attrs(MPI_GROUP).get("useful_counts")) is not None:
        return _imported_counts(imported, window)
    if not all(event_set(time.rank).weights(role) for role in _ROLES):
        raise UnavailableError(
            "instructions and cycles were not counted",
            "record with --counters PAPI_TOT_INS,PAPI_TOT_CYC",
        )
    if time.team.threads > 1:
        raise UnavailableError(
            "the counts include threads that spin while they wait", "compare runs with one thread"
        )
    counts = _counts_of_regions(time, window) or _counts_of_process(parts, time, window)
    if counts is None:
        raise UnavailableError(
            f"the counts of rank {time.rank.number} cannot tell its work from its spinning in MPI",
            "put the work in regions that make no MPI call, and count there with --counters",
        )
    return counts


def _imported_counts(counts: dict[str, int], window: Window) -> UsefulCounts:
    if not all(role in counts for role in _ROLES):
        raise UnavailableError(
            "the trace has no instructions and cycles", "trace with PAPI_TOT_INS and PAPI_TOT_CYC"
        )
    if window.region is not None:
        raise UnavailableError(
            "a trace's counts are imported for the whole run", "leave --region out"
        )
    return UsefulCounts(counts["instructions"], counts["cycles"])


def _counts_of_regions(time: RankTime, window: Window) -> UsefulCounts | None:
    """Adds the self counts of the paths that the first thread ran, in scope and without MPI."""
    counts, parents = path_counts(time.rank, window), time.rank.log.paths.parent
    times = path_times(time.rank, window)
    useful_ns = time.path_ns - time.path_mpi_ns
    is_pure = (useful_ns > 0) & (useful_ns >= (1 - _MOST_IMPURITY) * times.self_ns)
    is_pure[NO_PATH] = False
    coverage = float(useful_ns[is_pure].sum() / time.useful_ns)
    if coverage < _LEAST_COVERAGE:
        return None
    totals, is_estimate = [], coverage < 1 - _MOST_IMPURITY
    for role in _ROLES:
        weights = counts.counted.weights(role)
        inclusive = counts.values[:, list(weights)] @ list(weights.values())
        inclusive[times.total_ns == 0] = 0
        own = inclusive - np.bincount(parents, inclusive, len(parents))
        totals.append(float(own[is_pure].sum()) / coverage)
        is_estimate |= bool(counts.estimated[is_pure][:, list(weights)].any())
    return None if np.isnan(totals).any() else UsefulCounts(totals[0], totals[1], is_estimate)


def _counts_of_process(parts: Breakdown, time: RankTime, window: Window) -> UsefulCounts | None:
    """From the periodic readings, which an unchanged program has too."""
    if "calls" in parts.unavailable:
        return None
    scope = scope_of(time.rank, window)
    in_calls = parts.time_in_calls(time.rank, scope)
    instructions, cycles = (process_count(time.rank, role, scope, in_calls) for role in _ROLES)
    if instructions is None or cycles is None:
        return None
    return UsefulCounts(
        instructions.value, cycles.value, instructions.estimated or cycles.estimated
    )
