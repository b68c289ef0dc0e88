"""Summarises a sweep's executions: the optima, and the notices that qualify them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyxphi.experiment.controls.frequency_steps import ghz, kilohertz
from pyxphi.experiment.controls.knobs import HOST_FREQUENCY
from pyxphi.experiment.plan.definition import Plan, combinations, key
from pyxphi.experiment.records import Code, Execution, Notice, SweepResults
from pyxphi.experiment.search.optima import Comparison, combined_source
from pyxphi.experiment.search.schedule import by_static, schedule_for


def summarise(
    plan: Plan, search: str, executions: Sequence[Execution], others: Sequence[SweepResults] = ()
) -> SweepResults:
    """Returns a sweep's results, with the optima of `others` beside its own."""
    schedule, groups = schedule_for(plan, search), by_static(executions)
    remaining = schedule.remaining(executions).total()
    return SweepResults(
        plan=plan,
        search=schedule.name,
        notices=[
            *_notices(plan, executions, remaining),
            *(notice for other in others for notice in _notices_about(other, plan)),
        ],
        remaining=remaining,
        source=combined_source(each.source for each in executions),
        runs=tuple(executions),
        best=[
            Comparison(plan, static, groups[key(static)]).best()
            for static in combinations(plan.static)
        ],
        compared=[best for other in others for best in other.best],
    )


def _notices(plan: Plan, executions: Sequence[Execution], remaining: int) -> Iterator[Notice]:
    """Yields the notices, the gravest first."""
    sources, count = {each.source for each in executions} - {None}, len(executions)
    if "modelled" in sources:
        yield Notice(Code.MODELLED_WITHOUT_KNOBS if plan.knobs else Code.MODELLED)
    if len(sources) > 1:
        yield Notice(Code.MIXED_SOURCES)
    if partial := [each for each in executions if each.energy_lacks]:
        example = (partial[0].number, " ".join(partial[0].energy_lacks))
        yield Notice(Code.PARTIAL_ENERGY, len(partial), count, example)
    if lacking := [each for each in executions if each.succeeded and each.energy_j is None]:
        yield Notice(Code.NO_ENERGY, len(lacking), count, (lacking[0].reason,))
    if any(each.below_resolution for each in executions):
        yield Notice(Code.BELOW_RESOLUTION)
    if len({(e.host_j is None, e.accelerator_j is None) for e in executions if e.energy_j}) > 1:
        yield Notice(Code.MIXED_SCOPES)
    if rounded := _rounded_frequencies(executions):
        yield Notice(Code.ROUNDED_FREQUENCY, details=(rounded,))
    if remaining:
        yield Notice(Code.UNFINISHED, remaining)
    if failed := sum(not each.succeeded for each in executions):
        yield Notice(Code.FAILURES, failed, count)


def _rounded_frequencies(executions: Sequence[Execution]) -> str:
    """Lists the frequencies that differ from their true ones by a MHz or more."""
    pairs = {
        (kilohertz((each.static | each.config)[HOST_FREQUENCY]), kilohertz(each.true_frequency_ghz))
        for each in executions
        if each.succeeded and each.true_frequency_ghz
    }
    in_ghz = dict.fromkeys((ghz(asked), ghz(true)) for asked, true in sorted(pairs))
    return ", ".join(f"{asked} to {true}" for asked, true in in_ghz if asked != true)


def _notices_about(other: SweepResults, plan: Plan) -> Iterator[Notice]:
    system = other.plan.system
    yield from (replace(notice, system=system) for notice in other.notices)
    for name in ("region", "objective", "max_slowdown_percent"):
        theirs, ours = getattr(other.plan, name), getattr(plan, name)
        if theirs != ours:
            yield Notice(Code.OTHER_SETTING, details=(name, theirs, ours), system=system)
