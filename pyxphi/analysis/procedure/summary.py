"""The `procedure` object of `report --json`, and the same as a table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from pyxphi.analysis import overview
from pyxphi.analysis.energy.of_run import attribute_run
from pyxphi.analysis.energy.summary import energy_summary, window_totals
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.procedure import amounts, formulas
from pyxphi.analysis.procedure.given import checked, given_for, given_so_far, positive_number
from pyxphi.analysis.procedure.powers import ENOUGH_SAMPLES, STATES, Meter, fitted_powers, meters_of
from pyxphi.analysis.procedure.quantities import (
    Missing,
    Quantities,
    Quantity,
    first_known,
    product,
    ratio,
    total,
)
from pyxphi.analysis.profile import NS_PER_S
from pyxphi.analysis.window import Window, window_of

if TYPE_CHECKING:
    import pandas as pd

# The amounts that are reported. The others only feed the formulas.
_SHOWN = (
    *("host_compute_s", "halo_s", "reduce_s", "communication_s", "device_compute_s", "transfer_s"),
    *("offload_host_s", "io_s", "outside_regions_s", "bytes_to_device", "bytes_from_device"),
    *("host_memory_traffic_bytes", "device_memory_traffic_bytes", "device_work_gflop"),
    *("host_energy_by_means_j", "device_energy_by_means_j", "core_dram_energy_by_means_j"),
    *("energy_by_means_j", "energy_j"),
)
_SHORTEST_BASELINE_S = 10.0
_NO_WORK = Missing("no operations were declared or counted", "give regions flops=")
_NO_TRAFFIC = Missing("no bytes were declared or counted", "give regions bytes=")
_NO_BASELINE = Missing(
    "the run has no idle window with readings", "record with --idle-before-s 20 --idle-after-s 10"
)
_NO_ATOM_STEPS = Missing(
    f"the run has no metadata atom_steps with a finished region {overview.RATE_REGION!r}",
    "this figure is for CoMD and programs like it",
)


def procedure_summary(
    logs: RunLogs, window: Window, given: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Overall, and under `ranks` for each rank. docs/procedure.md has the keys."""
    overrides = {**given_so_far(logs), **checked(given or {})}
    energy, run = energy_summary(logs, window), attribute_run(logs, window)
    meters, window_s = meters_of(run), window.length_ns / NS_PER_S
    by_rank = _amounts_by_rank(logs, window, meters, overrides)

    ranks = []
    for rank, own in zip(logs.ranks, by_rank, strict=True):
        means = [meter.of_rank(rank.number).means({rank.number}) for meter in meters]
        ranks.append({"rank": rank.number, **_plain(_derive(own, means, window_s))})

    summed = {name: total(own[name] for own in by_rank) for name in by_rank[0]}
    # A rank without a device adds nothing to the device's figures, and takes nothing from them.
    for name in ("device_energy_j", "device_energy_by_means_j"):
        users = [
            own for rank, own in zip(logs.ranks, by_rank, strict=True) if meters[1].has(rank.number)
        ]
        summed[name] = total(own[name] for own in users or by_rank)
    overall = _derive(summed, [meter.means() for meter in meters], window_s)
    overall |= _baselines(energy) | {"energy_per_atom_step_j": _per_atom_step_j(logs)}
    return {
        **_plain(overall),
        **fitted_powers(run, meters[0]),
        **fitted_powers(run, meters[1]),
        "energy_source": energy["source"],
        "warnings": _warnings(overall, energy),
        "unavailable": {
            name: vars(why) for name, why in overall.items() if isinstance(why, Missing)
        },
        "ranks": ranks,
    }


def procedure_frame(
    logs: RunLogs, window: Window, given: Mapping[str, Any] | None = None
) -> "pd.DataFrame":
    """A row per rank, indexed by its number, and a last row "all"."""
    import pandas as pd

    summary = procedure_summary(logs, window, given)
    overall = {key: value for key, value in summary.items() if key in summary["ranks"][0]}
    rows = [*summary["ranks"], {**overall, "rank": "all"}]
    frame = pd.DataFrame(rows).set_index("rank").astype(float)
    return frame.assign(energy_source=summary["energy_source"])


def _amounts_by_rank(
    logs: RunLogs, window: Window, meters: list[Meter], overrides: Mapping[str, float]
) -> list[Quantities]:
    declared = [amounts.declared_work(rank, window) for rank in logs.ranks]
    has_flops, has_bytes = (
        any(each is not None for each in side) for side in zip(*declared, strict=True)
    )
    energy = energy_summary(logs, window)
    shares = _energy_shares(logs, window)
    by_rank = []
    for rank, (flops, moved) in zip(logs.ranks, declared, strict=True):
        own = amounts.times(rank, window) | amounts.counts(rank, window)
        own |= formulas.rank_amounts(own, given_for(rank, overrides))
        own |= _by_means(rank, own, meters, window)
        for name, key in (("energy_j", "total_j"), ("device_energy_j", "accelerator_j")):
            lacking = Missing(
                energy["reason"] or "no sensor has readings of an accelerator",
                energy["remedy"] or "see `pyxphi doctor`",
            )
            own[name] = lacking if energy[key] is None else shares[name].get(rank.number, 0.0)
        counted_gflop = product(amounts.counted(rank, window, "flops"), 1e-9)
        own["work_gflop"] = (
            (flops or 0.0) / 1e9 if has_flops else first_known(_NO_WORK, counted_gflop)
        )
        counted_bytes = amounts.counted_traffic_bytes(rank, window)
        own["traffic_bytes"] = (
            moved or 0.0 if has_bytes else first_known(_NO_TRAFFIC, counted_bytes)
        )
        by_rank.append(own)
    return by_rank


def _energy_shares(logs: RunLogs, window: Window) -> dict[str, dict[int, float]]:
    """Each rank's equal part of the sensors that it shares: of all, and of the accelerators."""
    shares: dict[str, dict[int, float]] = {"energy_j": {}, "device_energy_j": {}}
    entries, sensors = energy_summary(logs, window)["sensors"], attribute_run(logs, window).sensors
    for entry, result in zip(entries, sensors, strict=True):
        names = shares if entry["scope"] == "accelerator" else ("energy_j",)
        for name in names if entry["counted"] and entry["energy_j"] else ():
            for rank in result.ranks:
                part_j = entry["energy_j"] / len(result.ranks)
                shares[name][rank] = shares[name].get(rank, 0.0) + part_j
    return shares


def _by_means(
    rank: AlignedRank, own: Quantities, meters: list[Meter], window: Window
) -> Quantities:
    """The procedure's energy: over devices and states, the mean power times the time."""
    compute_s, in_regions_s, offload_s = (
        cast(float, own[name]) for name in ("host_compute_s", "in_regions_s", "offload_host_s")
    )
    window_s = window.length_ns / NS_PER_S
    on_host = compute_s, in_regions_s - compute_s
    on_device = min(offload_s, window_s), max(window_s - offload_s, 0.0)
    found: Quantities = {
        f"{meter.name}_energy_by_means_j": meter.of_rank(rank.number).energy_j(
            rank.number, *(on_device if meter.name == "device" else on_host)
        )
        for meter in meters
    }
    parts = ("host", "device") if meters[1].has(rank.number) else ("host",)
    return found | {
        "energy_by_means_j": total(found[f"{part}_energy_by_means_j"] for part in parts)
    }


def _derive(own: Quantities, means: list[Quantities], window_s: float) -> Quantities:
    own = formulas.without_empty_sums(own)
    found = {name: own[name] for name in _SHOWN} | formulas.rates(own)
    for each in means:
        found |= each
    return found | formulas.efficiencies(own, window_s)


def _baselines(energy: dict[str, Any]) -> Quantities:
    found: Quantities = {}
    for name, scope in (("host", "host"), ("device", "accelerator")):
        balance = energy["balance"].get(scope, {})
        for key, source in (("baseline_power_w", "baseline_w"), ("baseline_s", "idle_s")):
            value = balance.get(source)
            found[f"{name}_{key}"] = _NO_BASELINE if value is None else value
    return found


def _per_atom_step_j(logs: RunLogs) -> Quantity:
    """Always of the whole loop, whatever the window."""
    atom_steps = positive_number(overview.user_metadata(logs).get("atom_steps"))
    if atom_steps is None or overview.atoms_per_us(logs) is None:
        return _NO_ATOM_STEPS
    energy = window_totals(logs, window_of(logs, overview.RATE_REGION))
    if energy["total_j"] is None:
        return Missing(energy["reason"], energy["remedy"])
    return ratio(energy["total_j"], atom_steps, _NO_ATOM_STEPS)


def _warnings(overall: Quantities, energy: dict[str, Any]) -> list[str]:
    found = []
    for name in ("host", "device"):
        for state in STATES:
            samples = overall[f"{name}_{state}_samples"]
            if not isinstance(samples, Missing) and 0 < samples <= ENOUGH_SAMPLES:
                found.append(
                    f"The {name}'s mean {state} power rests on {samples} sample(s); "
                    f"the procedure asks for more than {ENOUGH_SAMPLES}."
                )
        idle_s = overall[f"{name}_baseline_s"]
        if not isinstance(idle_s, Missing) and idle_s < _SHORTEST_BASELINE_S:
            found.append(
                f"The {name}'s baseline power rests on {idle_s:.2g} s; "
                f"the procedure asks for {_SHORTEST_BASELINE_S:g} s."
            )
    if energy["total_j"] is not None and not energy["complete"]:
        found.append("The energy totals are incomplete, and so are the figures made from them.")
    return found


def _plain(quantities: Quantities) -> dict[str, float | None]:
    return {
        name: None if isinstance(value, Missing) else round(value) if _is_a_count(name) else value
        for name, value in quantities.items()
    }


def _is_a_count(name: str) -> bool:
    return name.startswith("bytes_") or name.endswith(("_bytes", "_samples"))
