"""The attribution as plain data."""

import functools
import math
import operator
from typing import Any

import numpy as np

from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.energy.estimate import Estimate, Sums
from pyxphi.analysis.energy.of_run import RunEnergy, SensorEnergy
from pyxphi.analysis.energy.unresolved import explain, joint_groups

OUTSIDE_NAME = "(outside any region)"

Figure = dict[str, Any]


def figures_of(run: RunEnergy, sensors: list[SensorEnergy]) -> tuple[dict[str, Figure], Figure]:
    """Each region's joules on these sensors together, and how they add up to the total."""
    estimates = [each.estimate for each in sensors if each.estimate]
    source = "modelled" if any(each.facts.source == "modelled" for each in sensors) else "measured"
    within, own = sums_of(estimates, run.within), sums_of(estimates, run.own)
    side_by_side = np.any([each.side_by_side for each in estimates], axis=0)
    # A parent of two regions that split their joules by rule is not itself split by it.
    is_split = (run.own @ side_by_side > 0) & (run.own @ side_by_side >= run.own @ ~side_by_side)
    gap_s = run.within @ np.max([each.gap_s for each in estimates], axis=0)

    rows = [
        {
            **figure,
            "source": source,
            **{f"self_{key}": value for key, value in own_figure.items()},
            **_power_and_parts(within, row, figure["energy_j"]),
            "gap_s": float(gap_s[row]),
            "split_equally": bool(is_split[row]),
        }
        for row, (figure, own_figure) in enumerate(
            zip(sum_figures(within), sum_figures(own), strict=True)
        )
    ]
    _explain_unresolved(rows, run, estimates, within)

    total = sums_of(estimates, np.ones((1, run.own.shape[1])))
    (whole,) = sum_figures(total)
    idle = [each.baseline for each in estimates if each.baseline]
    balance = {
        **whole,
        "source": source,
        **_power_and_parts(total, 0, whole["energy_j"]),
        "baseline_w": sum(each.watts for each in idle) if len(idle) == len(estimates) else None,
        "idle_s": min(each.idle_s for each in idle) if len(idle) == len(estimates) else None,
        "regions_j": float(own.energy_j[:-1] @ own.is_resolved[:-1]),
        "unresolved_j": float(own.energy_j @ ~own.is_resolved),
        "outside": rows[-1],
    }
    return dict(zip(run.names, rows, strict=False)), balance


def response_figures(sensor: SensorEnergy) -> Figure | None:
    """What the fit found out about the sensor itself."""
    estimate = sensor.estimate
    if estimate is None:
        return None
    is_counter, found = sensor.facts.reading == "energy", estimate.found
    plausible = [found.best, *(response for response, _ in found.rivals)]
    if not is_counter:  # to the readings a window and a blur are the same thing
        plausible = [each._replace(window_s=max(each.window_s, each.blur_s)) for each in plausible]
    delays_s = [response.delay_s for response in plausible]
    windows_s = [response.window_s for response in plausible]
    return {
        "follows": "device" if sensor.follows_device else "host",
        "readings": estimate.readings,
        "resolution_s": estimate.resolution_s,
        "delay_s": delays_s[0],
        "delay_range_s": [min(delays_s), max(delays_s)],
        "window_s": None if is_counter else windows_s[0],
        "window_range_s": None if is_counter else [min(windows_s), max(windows_s)],
        "power_depends_on_call_length": "pace" in found.doubts,
        "power_changes_within_calls": "shape" in found.doubts,
    }


def sums_of(estimates: list[Estimate], parts: Floats) -> Sums:
    return functools.reduce(operator.add, (each.sums(parts) for each in estimates))


def sum_figures(sums: Sums) -> list[Figure]:
    methods = np.where(sums.is_integrated, "integrated", "regression")
    columns = (sums.energy_j, sums.low_j, sums.high_j, methods, sums.is_resolved)
    return [
        {
            "energy_j": energy_j if is_resolved else None,
            "low_j": low_j,
            "high_j": high_j,
            "method": method if is_resolved else "unresolved",
        }
        for energy_j, low_j, high_j, method, is_resolved in zip(
            *(c.tolist() for c in columns), strict=True
        )
    ]


def _power_and_parts(sums: Sums, row: int, energy_j: float | None) -> Figure:
    baseline_j = float(sums.baseline_j[row])
    has_baseline = not math.isnan(baseline_j)
    return {
        "power_w": None if energy_j is None else float(sums.power_w[row]),
        "baseline_j": baseline_j if has_baseline else None,
        "dynamic_j": energy_j - baseline_j if has_baseline and energy_j is not None else None,
        "dynamic_low_j": float(sums.dynamic_low_j[row]) if has_baseline else None,
        "dynamic_high_j": float(sums.dynamic_high_j[row]) if has_baseline else None,
    }


def _explain_unresolved(
    rows: list[Figure], run: RunEnergy, estimates: list[Estimate], within: Sums
) -> None:
    unresolved = np.flatnonzero(~within.is_resolved).tolist()
    if not unresolved:
        return
    names = [*run.names, OUTSIDE_NAME]
    groups = joint_groups(estimates, run.within[unresolved], run.own)
    joints: dict[int, Figure | None] = {}
    for row, group in zip(unresolved, groups, strict=True):
        if group is not None and id(group) not in joints:
            figure = sum_figures(sums_of(estimates, group.parts[None]))[0]
            members = [names[member] for member in group.members]
            joints[id(group)] = (
                {"regions": members, **figure} if figure["energy_j"] is not None else None
            )
        reason, remedy = explain(within, row, estimates, run.within[row])
        rows[row] |= {"joint": joints.get(id(group)), "reason": reason, "remedy": remedy}
