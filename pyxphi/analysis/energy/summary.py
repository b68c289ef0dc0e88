"""The `energy` object of `report --json`, and the same as a table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pyxphi.analysis.energy.figures import (
    OUTSIDE_NAME,
    Figure,
    figures_of,
    response_figures,
    sum_figures,
)
from pyxphi.analysis.energy.of_run import RunEnergy, SensorEnergy, attribute_run, is_in_short_pieces
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.power.of_run import energy_totals
from pyxphi.analysis.power.totals import blurring_note
from pyxphi.analysis.window import Window

if TYPE_CHECKING:
    import pandas as pd

SCOPES = ("host", "accelerator")

_MOST_REPEATED_NAMES = 32
_FRAME_FIGURES = (
    *("energy_j", "low_j", "high_j", "method", "source", "power_w"),
    *("self_energy_j", "self_low_j", "self_high_j", "self_method"),
    *("baseline_j", "dynamic_j", "dynamic_low_j", "dynamic_high_j", "gap_s", "split_equally"),
)
_FRAME_JOINT = ("regions", "energy_j", "low_j", "high_j")


def energy_summary(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The sensors' totals and their attribution. docs/energy.md has the keys."""
    return logs.cached(("energy", window), lambda: _summarise(logs, window))


def without_repeated_lists(energy: dict[str, Any]) -> dict[str, Any]:
    """For JSON, in which a long list of partners under each of its members would fill a disk."""
    listed_under: dict[int, str] = {}

    def shortened(name: str, figure: Figure) -> Figure:
        joint = figure.get("joint")
        if not joint or len(joint["regions"]) <= _MOST_REPEATED_NAMES:
            return figure
        if (first := listed_under.setdefault(id(joint), name)) == name:
            return figure
        return figure | {"joint": joint | {"regions": None, "listed_under": first}}

    regions = {
        name: {scope: shortened(name, figure) for scope, figure in by_scope.items()}
        for name, by_scope in energy["regions"].items()
    }
    return energy | {"regions": regions}


def window_totals(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The totals of `energy_summary`, without the cost of a fit where the window needs none."""
    totals = energy_totals(logs, window)
    resolution_s = max((each["resolution_s"] or 0 for each in totals["sensors"]), default=0)
    return energy_summary(logs, window) if is_in_short_pieces(window, resolution_s) else totals


def _summarise(logs: RunLogs, window: Window) -> dict[str, Any]:
    energy, run = dict(energy_totals(logs, window)), attribute_run(logs, window)
    regions: dict[str, dict[str, Figure]] = {}
    balances = {}
    for scope in SCOPES:
        counted = _counted(run, scope)
        # Without the total, a node is missing, and every region's figure would be too low.
        if energy[f"{scope}_j"] is not None and any(each.estimate for each in counted):
            figures, balances[scope] = figures_of(run, counted)
            for name, figure in figures.items():
                regions.setdefault(name, {})[scope] = figure
    energy["sensors"] = [
        entry | _sensor_figures(run, sensor)
        for entry, sensor in zip(energy["sensors"], run.sensors, strict=True)
    ]
    fitted = [s for s in balances if any(each.replaces_total for each in _counted(run, s))]
    if fitted:
        _use_fitted_totals(energy, {scope: balances[scope] for scope in fitted})
    return energy | {"regions": regions, "balance": balances}


def _counted(run: RunEnergy, scope: str) -> list[SensorEnergy]:
    return [each for each in run.sensors if each.facts.counted and each.facts.scope == scope]


def _sensor_figures(run: RunEnergy, sensor: SensorEnergy) -> Figure:
    found: Figure = {"response": response_figures(sensor), "regions": {}}
    if sensor.estimate is None:
        return found
    found["regions"] = dict(
        zip(run.names, sum_figures(sensor.estimate.sums(run.within)), strict=False)
    )
    if sensor.replaces_total:
        sums = sensor.estimate.sums(np.ones((1, run.tree.states)))
        energy_j = sum_figures(sums)[0]["energy_j"]
        mean_w = None if energy_j is None else float(sums.power_w[0])
        found |= {"energy_j": energy_j, "mean_w": mean_w, "method": "regression"}
    return found


def _use_fitted_totals(energy: dict[str, Any], balances: dict[str, Figure]) -> None:
    """Integrating over a window of many short pieces would give the power around them."""
    for scope, balance in balances.items():
        energy[f"{scope}_j"] = balance["energy_j"]
    outdated = blurring_note(energy["sensors"])
    energy["notes"] = [note for note in energy["notes"] if note != outdated]
    if all(balance["energy_j"] is not None for balance in balances.values()):
        energy["recorded_j"] = sum(energy[f"{scope}_j"] or 0.0 for scope in SCOPES)
        energy["total_j"] = None if energy["total_j"] is None else energy["recorded_j"]
        energy["notes"].append("The window has many short pieces, so its totals are fitted.")
    else:
        energy |= {
            "total_j": None,
            "recorded_j": None,
            "complete": False,
            "reason": "the window's pieces are too short to integrate, and their fit is unresolved",
            "remedy": "choose a longer region; energy.balance has the bounds of this one",
        }


def energy_frame(logs: RunLogs, window: Window, by_sensor: bool = False) -> "pd.DataFrame":
    """A row per region and scope, or per region and sensor; the time outside regions is last."""
    import pandas as pd

    keys = ("region", "node", "sensor", "scope", "counted") if by_sensor else ("region", "scope")
    rows = []
    for labels, figures, balance in _sheets(logs, window, by_sensor):
        for name, figure in (*figures.items(), (OUTSIDE_NAME, balance["outside"])):
            joint = figure.get("joint") or {}
            joint_figures = {f"joint_{key}": joint.get(key) for key in _FRAME_JOINT}
            rows.append({"region": name, **labels, **figure, **joint_figures})
    columns = [
        *keys,
        *_FRAME_FIGURES,
        *(f"joint_{key}" for key in _FRAME_JOINT),
        "reason",
        "remedy",
    ]
    numbers = [column for column in columns if column.endswith(("_j", "_w", "_s"))]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(numbers, float))


def _sheets(
    logs: RunLogs, window: Window, by_sensor: bool
) -> list[tuple[dict[str, Any], dict[str, Figure], Figure]]:
    if not by_sensor:
        energy = energy_summary(logs, window)
        return [
            (
                {"scope": scope},
                {name: each[scope] for name, each in energy["regions"].items()},
                sheet,
            )
            for scope, sheet in energy["balance"].items()
        ]
    run = attribute_run(logs, window)
    return [
        (
            {"node": each.node, "sensor": each.name, "scope": each.scope, "counted": each.counted},
            *figures_of(run, [sensor]),
        )
        for sensor in run.sensors
        if sensor.estimate and (each := sensor.facts)
    ]
