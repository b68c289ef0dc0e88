"""Instructions and cycles over useful time alone. A rank that waits in MPI spins, and counts."""

from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.breakdown import Breakdown, RankTime
from pyxphi.analysis.counters.by_region import path_counts
from pyxphi.analysis.profile import path_times
from pyxphi.analysis.window import Window
from pyxphi.counters.tables import Role
from pyxphi.errors import UnavailableError
from pyxphi.log.mpi_tables import MPI_GROUP
from pyxphi.log.schema import NO_PATH

LEAST_COVERAGE = 0.95
_MOST_IMPURITY = 0.01
_ROLES: tuple[Role, ...] = ("instructions", "cycles")


@dataclass(frozen=True)
class UsefulCounts:
    instructions: float
    cycles: float
    counted_ns: float  # the useful time that they were counted over


def useful_counts(parts: Breakdown, window: Window) -> UsefulCounts:
    totals = np.sum([_rank_counts(time, window) for time in parts.ranks], axis=0)
    counts = UsefulCounts(*totals.tolist())
    coverage = counts.counted_ns / max(sum(time.useful_ns for time in parts.ranks), 1)
    if coverage < LEAST_COVERAGE:
        raise UnavailableError(
            f"only {100 * coverage:.0f} % of the useful time lies in regions that make no MPI call",
            "put the work in regions of its own, or choose a --region",
        )
    if not (counts.instructions > 0 and counts.cycles > 0):
        raise UnavailableError("the counters read zero", "see `pyxphi doctor`")
    return counts


def _rank_counts(time: RankTime, window: Window) -> list[float]:
    imported = time.rank.log.attrs(MPI_GROUP).get("useful_counts")
    if imported is None:
        return _counts_of_regions(time, window)
    if not all(role in imported for role in _ROLES):
        raise UnavailableError(
            "the trace has no instructions and cycles", "trace with PAPI_TOT_INS and PAPI_TOT_CYC"
        )
    if window.region is not None:
        raise UnavailableError(
            "a trace's counts are imported for the whole run", "leave --region out"
        )
    return [*(imported[role] for role in _ROLES), time.useful_ns]


def _counts_of_regions(time: RankTime, window: Window) -> list[float]:
    """Adds the self counts of the paths that the first thread ran, in scope and without MPI."""
    counts, parents = path_counts(time.rank, window), time.rank.log.paths.parent
    if not all(counts.counted.weights(role) for role in _ROLES):
        raise UnavailableError(
            "instructions and cycles were not counted",
            "record with --counters PAPI_TOT_INS,PAPI_TOT_CYC",
        )
    if time.team.threads > 1:
        raise UnavailableError(
            "the counts include threads that spin while they wait", "compare runs with one thread"
        )
    times = path_times(time.rank, window)
    useful_ns = time.path_ns - time.path_mpi_ns
    is_pure = (useful_ns > 0) & (useful_ns >= (1 - _MOST_IMPURITY) * times.self_ns)
    is_pure[NO_PATH] = False
    totals = []
    for role in _ROLES:
        weights = counts.counted.weights(role)
        inclusive = counts.values[:, list(weights)] @ list(weights.values())
        inclusive[times.total_ns == 0] = 0
        own = inclusive - np.bincount(parents, inclusive, len(parents))
        totals.append(float(own[is_pure].sum()))
    if np.isnan(totals).any():
        raise UnavailableError(
            f"rank {time.rank.number} could not count instructions and cycles in every region",
            "see `pyxphi doctor`, and use --counters rather than --offload-counters",
        )
    return [*totals, float(useful_ns[is_pure].sum())]
