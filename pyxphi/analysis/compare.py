"""Scaling metrics and differences across runs. The first run is the reference."""

import os
from collections.abc import Sequence
from typing import Any

from pyxphi.analysis.breakdown import breakdown_of
from pyxphi.analysis.counters.useful import useful_counts
from pyxphi.analysis.energy.summary import window_totals
from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.overview import caveats
from pyxphi.analysis.pop.efficiencies import FROM_REPLAY, FROM_USEFUL_TIME, explanation, pop
from pyxphi.analysis.pop.hybrid import ratio
from pyxphi.analysis.profile import flat_profile
from pyxphi.analysis.window import Window, window_of
from pyxphi.errors import InputError, UnavailableError

Entry = dict[str, Any]

_OF_THREADS = ("hybrid_parallel_efficiency", "openmp_parallel_efficiency", "useful_total_s")
_COUNTS = ("instructions", "cycles", "ipc", "frequency_ghz")
# Each is the reference's figure over this run's, or the inverse; some grow with the problem.
_SCALINGS = {
    "speedup": ("runtime_s", True),
    "computational_scaling": ("useful_total_s", True),
    "instruction_scaling": ("instructions", True),
    "ipc_scaling": ("ipc", False),
    "frequency_scaling": ("frequency_ghz", False),
}
_SETTINGS = (
    *("command", "imported_from", "metadata", "options", "environment", "cpu", "system"),
    *("mpi_library", "python_version", "package_versions", "pyxphi_version"),
)


def compare(
    folders: Sequence[str | os.PathLike[str]], region: str | None = None, weak: bool = False
) -> Entry:
    """What `compare --json` prints. With `weak`, the problem grows with the number of threads."""

    def measure(logs: RunLogs) -> Entry:
        return _measure(logs, window_of(logs, region))

    runs, settings = [], []
    for folder in folders:  # one at a time, because a run's MPI calls can be large
        logs = open_run(folder)
        try:
            runs.append({"folder": os.fspath(folder), **on_readable_ranks(logs, measure)})
        except InputError as error:
            raise InputError(f"in {os.fspath(folder)}, {error}") from None
        settings.append(_settings_of(logs))
    for run in runs:
        _add_scaling(run, runs[0], weak, is_alone=len(runs) == 1)
    names = dict.fromkeys(name for own in settings for name in own)
    values = {name: [own.get(name) for own in settings] for name in names}
    return {
        "scaling": "weak" if weak else "strong",
        "region": region,
        "runs": runs,
        "differences": {
            name: row for name, row in values.items() if any(each != row[0] for each in row)
        },
    }


def _measure(logs: RunLogs, window: Window) -> Entry:
    figures, energy = pop(logs, window), window_totals(logs, window)
    hybrid = figures["hybrid"] or {}
    tree = hybrid.get("multiplicative", {})
    efficiency = None if "hybrid" in figures["unavailable"] else figures["parallel_efficiency"]
    run: Entry = {
        "ranks": logs.size,
        "nodes": len(logs.nodes),
        "threads": hybrid.get("threads", logs.size),
        "complete": logs.complete,
        **{name: figures[name] for name in ("runtime_s", *FROM_USEFUL_TIME, *FROM_REPLAY)},
        "hybrid_parallel_efficiency": tree.get("parallel_efficiency", efficiency),
        "openmp_parallel_efficiency": tree.get("openmp_parallel_efficiency", efficiency and 1.0),
        "useful_total_s": hybrid.get("useful_total_s", sum(figures["useful_s"] or ())),
        **dict.fromkeys(_COUNTS),
        "energy_j": energy["total_j"],
        "energy_source": energy["source"],
        "regions": _regions(logs, window),
        "estimated": [],
        "unavailable": dict(figures["unavailable"]),
        "notes": [*caveats(logs), *figures["notes"]],
    }
    if energy["total_j"] is None:
        run["unavailable"]["energy_j"] = {key: energy[key] for key in ("reason", "remedy")}
    if why := run["unavailable"].get("parallel_efficiency") or run["unavailable"].get("hybrid"):
        run["useful_total_s"] = None
        run["unavailable"] |= dict.fromkeys((*_OF_THREADS, *_COUNTS), why)
    else:
        _add_counts(run, logs, window)
    return run


def _add_counts(run: Entry, logs: RunLogs, window: Window) -> None:
    try:
        counts = useful_counts(breakdown_of(logs, window), window)
    except UnavailableError as error:
        run["unavailable"] |= dict.fromkeys(_COUNTS, explanation(error))
        return
    run["instructions"], run["cycles"] = round(counts.instructions), round(counts.cycles)
    run["ipc"] = counts.instructions / counts.cycles
    run["frequency_ghz"] = counts.cycles / run["useful_total_s"] / 1e9
    if counts.estimated:
        run["estimated"] = list(_COUNTS)
        run["notes"].append(
            "Instructions and cycles are estimates, and so are the factors that follow from them."
        )


def _regions(logs: RunLogs, window: Window) -> Entry:
    return {
        region.name: {
            "calls": region.calls,
            "mean_s": region.total_ns / len(logs.ranks) / 1e9,
            "max_s": int(region.total_ns_by_rank.max()) / 1e9,
            "self_mean_s": region.self_ns / len(logs.ranks) / 1e9,
        }
        for region in flat_profile(logs, window)
    }


def _add_scaling(run: Entry, reference: Entry, weak: bool, is_alone: bool) -> None:
    growth = run["threads"] / reference["threads"] if weak else 1
    for name, (figure, less_is_better) in _SCALINGS.items():
        why = _why_not_comparable(run, reference, figure, is_alone)
        if why:
            run[name], run["unavailable"][name] = None, why
        elif less_is_better:
            run[name] = growth * reference[figure] / run[figure]
        else:
            run[name] = run[figure] / reference[figure]
    efficiency = run["hybrid_parallel_efficiency"]
    scaling = 1 if is_alone else run["computational_scaling"]
    run["global_efficiency"] = None if None in (efficiency, scaling) else efficiency * scaling
    if run["global_efficiency"] is None:
        why = run["unavailable"].get("hybrid_parallel_efficiency")
        run["unavailable"]["global_efficiency"] = why or run["unavailable"]["computational_scaling"]
    why = _why_not_comparable(run, reference, "energy_j", is_alone)
    if not why and run["energy_source"] != reference["energy_source"]:
        why = _why("one energy is measured and the other modelled", "compare runs of one machine")
    run["energy_ratio"] = None if why else ratio(run["energy_j"], growth * reference["energy_j"])
    if why:
        run["unavailable"]["energy_ratio"] = why


def _why(reason: str, remedy: str) -> dict[str, str]:
    return {"reason": reason, "remedy": remedy}


def _why_not_comparable(
    run: Entry, reference: Entry, figure: str, is_alone: bool
) -> dict[str, str] | None:
    if is_alone:
        return _why("there is no other run", "name two runs or more")
    for each in (reference, run):
        if not each["complete"]:
            return _why(f"{each['folder']} was cut short or lacks logs", "repeat that run")
        if not each[figure]:
            nothing = _why(
                f"{each['folder']} has no {figure} in the window", "choose another --region"
            )
            why: dict[str, str] = each["unavailable"].get(figure, nothing)
            return why
    return None


def _settings_of(logs: RunLogs) -> Entry:
    """How the run was made, with nested values under dotted names."""
    log = logs.ranks[0].log
    attributes = {"metadata": dict(log.attrs("metadata")), **log.attrs()}
    settings: Entry = {}
    for name in _SETTINGS:
        if isinstance(value := attributes.get(name), dict):
            settings |= {f"{name}.{key}": inner for key, inner in value.items()}
        elif value is not None:
            settings[name] = value
    settings.pop("options.output", None)
    return settings
