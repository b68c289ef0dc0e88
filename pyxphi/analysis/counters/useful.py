"""Instructions and cycles over useful time alone. A rank that waits in MPI spins, and counts."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from pyxphi.analysis.counters.by_region import PathCounts, RankCounts
from pyxphi.analysis.counters.process import process_count
from pyxphi.analysis.figure import ZERO, Figure, Quality, Unavailable, Value, total
from pyxphi.analysis.mpi.breakdown import Breakdown, RankTime
from pyxphi.analysis.mpi.call_time import CallTime
from pyxphi.analysis.window import RankInWindow, RunInWindow
from pyxphi.log.tables.counters import Role
from pyxphi.log.tables.mpi import MPI_GROUP
from pyxphi.log.tables.regions import NO_PATH

_LEAST_COVERAGE = 0.95
_MOST_IMPURITY = 0.01
_ROLES: tuple[Role, ...] = ("instructions", "cycles")

Counts = Sequence[Figure] | Unavailable  # one for each of `_ROLES`


def useful_counts(
    run: RunInWindow, parts: Breakdown, counts: Sequence[RankCounts]
) -> tuple[Figure, Figure]:
    """Returns the instructions and the cycles, summed over ranks."""
    of_rank = partial(_rank_counts, run.logs.size, parts.why_untraced is None)
    on_host = (each.paths["host"] for each in counts)
    by_rank = list(run.logs.map(of_rank, run.ranks, parts.ranks, on_host))
    instructions, cycles = (
        total(own if isinstance(own, Unavailable) else own[n] for own in by_rank) for n in (0, 1)
    )
    if not (instructions and cycles):
        return instructions, cycles
    if not (instructions.value > 0 and cycles.value > 0):
        why = Unavailable("the counters read zero", "see `pyxphi doctor`")
        return why, why
    quality = instructions.quality | cycles.quality
    return Value(round(instructions.value), quality), Value(round(cycles.value), quality)


def _rank_counts(
    world_size: int, is_traced: bool, rank: RankInWindow, time: RankTime, counts: PathCounts
) -> Counts:
    if not time.useful_ns.value:
        return ZERO, ZERO
    if (imported := rank.log.attrs(MPI_GROUP).get("useful_counts")) is not None:
        return _imported_counts(imported, rank.window.region)
    if not all(map(counts.counted.weights, _ROLES)):
        return Unavailable(
            "instructions and cycles were not counted",
            "record with --counters PAPI_TOT_INS,PAPI_TOT_CYC",
        )
    if time.team.threads > 1:
        return Unavailable(
            "the counts include threads that spin while they wait", "compare runs with one thread"
        )
    if in_regions := _counts_of_regions(rank, time, counts, time.useful_ns.value):
        return in_regions
    if is_traced:  # an unchanged program has the periodic readings too
        in_calls = CallTime(rank, world_size).spans
        if all(sampled := [process_count(rank, role, rank.scope, in_calls) for role in _ROLES]):
            return sampled
    return Unavailable(
        f"the counts of rank {rank.number} cannot tell its work from its spinning in MPI",
        "put the work in regions that make no MPI call, and count there with --counters",
    )


def _imported_counts(counts: Mapping[str, int], region: str | None) -> Counts:
    if not all(role in counts for role in _ROLES):
        return Unavailable(
            "the trace has no instructions and cycles", "trace with PAPI_TOT_INS and PAPI_TOT_CYC"
        )
    if region is not None:
        return Unavailable("a trace's counts are imported for the whole run", "leave --region out")
    return [Value(counts[role]) for role in _ROLES]


def _counts_of_regions(
    rank: RankInWindow, time: RankTime, counts: PathCounts, all_useful_ns: float
) -> list[Value] | None:
    """Adds the self counts of the paths that the first thread ran, in scope and without MPI."""
    parents, useful_ns = rank.log.paths.parent, time.path_ns - time.path_mpi_ns
    is_pure = (useful_ns > 0) & (useful_ns >= (1 - _MOST_IMPURITY) * rank.times.self_ns)
    is_pure[NO_PATH] = False
    coverage = float(useful_ns[is_pure].sum() / all_useful_ns)
    if coverage < _LEAST_COVERAGE:
        return None
    totals = []
    for role in _ROLES:
        weights = counts.counted.weights(role)
        inclusive = counts.values[:, list(weights)] @ list(weights.values())
        inclusive[rank.times.total_ns == 0] = 0
        own = inclusive - np.bincount(parents, inclusive, len(parents))
        is_estimate = counts.estimated[is_pure][:, list(weights)].any()
        quality = Quality.ESTIMATED * bool(is_estimate or coverage < 1 - _MOST_IMPURITY)
        totals.append(Value(float(own[is_pure].sum()) / coverage, quality))
    return None if any(np.isnan(each.value) for each in totals) else totals
