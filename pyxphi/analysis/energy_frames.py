"""Joules by region and the sensors' readings, as tables."""

from typing import Any

import pandas as pd

from pyxphi.analysis.energy.figures import OUTSIDE_NAME, Balance, balance_of
from pyxphi.analysis.energy.of_run import attribute_run, fitted_curves
from pyxphi.analysis.energy.summary import balances, region_entry
from pyxphi.analysis.energy.totals import energy_totals
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window

_ENERGY_COLUMNS = (
    *("energy_j", "low_j", "high_j", "method", "source", "power_w"),
    *("self_energy_j", "self_low_j", "self_high_j", "self_method"),
    *("baseline_j", "dynamic_j", "dynamic_low_j", "dynamic_high_j", "gap_s", "split_equally"),
    *("joint_regions", "joint_energy_j", "joint_low_j", "joint_high_j", "reason", "remedy"),
)
_POWER_COLUMNS = ["node", "sensor", "scope", "source", "counted", "time_s", "power_w", "energy_j"]


def energy_frame(logs: RunLogs, window: Window, by_sensor: bool = False) -> pd.DataFrame:
    """A row per region and scope, or per region and sensor; the time outside regions is last."""
    sheets: list[tuple[tuple[Any, ...], Balance]]
    if by_sensor:
        run, keys = attribute_run(logs, window), ["node", "sensor", "scope", "counted"]
        sheets = [
            ((total.node, total.name, total.scope, total.counted), balance_of(run, [sensor]))
            for total, sensor in zip(energy_totals(logs, window).sensors, run.sensors, strict=True)
            if sensor.estimate
        ]
    else:
        keys, sheets = ["scope"], [((s,), each) for s, each in balances(logs, window).items()]
    rows = []
    for labels, balance in sheets:
        for name, region in (*balance.regions.items(), (OUTSIDE_NAME, balance.outside)):
            entry = region_entry(region)
            entry |= {f"joint_{key}": value for key, value in (entry.get("joint") or {}).items()}
            rows.append((name, *labels, *map(entry.get, _ENERGY_COLUMNS)))
    numbers = [column for column in _ENERGY_COLUMNS if column.endswith(("_j", "_w", "_s"))]
    frame = pd.DataFrame(rows, columns=["region", *keys, *_ENERGY_COLUMNS])
    return frame.astype(dict.fromkeys(numbers, float))


def power_frame(logs: RunLogs) -> pd.DataFrame:
    """A row per good reading. `energy_j` counts from the program's start, and leaves out gaps.

    A counter's `power_w` is its mean since the reading before. It is NaN across a gap.
    """
    frames = []
    for series, curve in fitted_curves(logs):
        sensor, described = series.sensor, series.sensor.description
        labels = sensor.node, described.name, described.scope, described.source, sensor.counted
        for number, (block, watts) in enumerate(series.powers()):
            columns = *labels, block.time_ns / 1e9, watts, curve.energy_j(0, block.time_ns)
            frames.append(
                pd.DataFrame(dict(zip(_POWER_COLUMNS, columns, strict=True)))[min(number, 1) :]
            )
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_POWER_COLUMNS)
