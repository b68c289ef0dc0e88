"""A sweep's results as plain data: what `--json` prints and the reports present."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from pyxphi.experiment.execution.records import Execution
from pyxphi.experiment.folder import SweepFolder
from pyxphi.experiment.plan.definition import HOST_FREQUENCY, Plan, combinations, key
from pyxphi.experiment.search.optima import Comparison, combined_source
from pyxphi.experiment.search.schedule import by_static, schedule_for

_NOT_FOR_READERS = ("baselines_w", "absent_region")


def summarise(plan: Plan, search: str, executions: Sequence[Execution]) -> dict[str, Any]:
    schedule = schedule_for(plan, search)
    groups = by_static(executions)
    comparisons = [
        Comparison(plan, static, groups[key(static)]) for static in combinations(plan.static)
    ]
    results = {
        "system": plan.system,
        "search": schedule.name,
        "executions": len(executions),
        "failed": sum(not each.succeeded for each in executions),
        "remaining": schedule.remaining(executions).total(),
        "source": combined_source(each.source for each in executions),
        "best": [comparison.best() for comparison in comparisons],
        "configurations": [row for each in comparisons for row in each.configurations()],
        "runs": [
            {name: value for name, value in asdict(each).items() if name not in _NOT_FOR_READERS}
            for each in executions
        ],
        "plan": asdict(plan) | {"command": shlex.join(plan.command)},
        "compared": [],
    }
    return {"notices": list(_notices(plan, results, executions))} | results


def add_comparison(results: dict[str, Any], other: SweepFolder) -> None:
    """Sets another sweep's optima beside these."""
    theirs = summarise(*other.stored(), other.executions())
    results["compared"] += theirs["best"]
    system = theirs["system"]
    results["notices"] += [f"{system}: {notice}" for notice in theirs["notices"]]
    for name in ("region", "objective", "max_slowdown_percent"):
        if theirs["plan"][name] != results["plan"][name]:
            ours, own = (each["plan"][name] for each in (results, theirs))
            results["notices"].append(f"{system}: its {name} is {own}, not {ours} as here.")


def _notices(plan: Plan, results: dict[str, Any], executions: Sequence[Execution]) -> Iterator[str]:
    """What a reader must know before trusting an optimum, the gravest first."""
    if results["source"] == "modelled":
        blind = (
            " The model knows nothing of frequency." if HOST_FREQUENCY in plan.parameters else ""
        )
        yield (
            "The energy optima rest on modelled power, estimated from CPU time and not measured."
            f"{blind} `pyxphi doctor` says how to get a sensor."
        )
    if len({each.source for each in executions} - {None}) > 1:
        yield (
            "Some executions' energy is measured and others' modelled, and the two do not compare; "
            "see source in executions.csv."
        )
    if partial := [each for each in executions if each.energy_lacks]:
        yield (
            f"The energy of {len(partial)} of {len(executions)} executions is too low. The report "
            f"of execution {partial[0].number} says: {' '.join(partial[0].energy_lacks)}"
        )
    if lacking := [each for each in executions if each.succeeded and each.energy_j is None]:
        yield f"{len(lacking)} of {len(executions)} executions have no energy: {lacking[0].reason}."
    if any(each.below_resolution for each in executions):
        yield (
            "The time compared is too short for a sensor's resolution, so the energy includes "
            "power from just outside it. Let the program run longer."
        )
    scopes = {(e.host_j is None, e.accelerator_j is None) for e in executions if e.energy_j}
    if len(scopes) > 1:
        yield (
            "Only some executions include an accelerator's or the host's energy; see host_j and "
            "accelerator_j in executions.csv."
        )
    if results["remaining"]:
        yield (
            f"The sweep is unfinished, with {results['remaining']} executions to go. "
            "The same command resumes it."
        )
    if results["failed"]:
        yield f"{results['failed']} of {len(executions)} executions failed and are left out."
