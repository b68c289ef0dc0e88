"""Judges each sensor: its response, and the short phases' joules against the steady runs."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyxphi.calibration.measurement import Machine, Measurement
from pyxphi.calibration.schedule import IDLE, STEADY_RUNS, short_region, steady_region
from pyxphi.log.tables.calibration import Calibration
from pyxphi.log.tables.power import Description
from pyxphi.sensors.calibration_file import FORMAT_VERSION, SensorKind, kind_of
from pyxphi.version import VERSION

_Json = Mapping[str, Any]

_LEAST_RISE = 0.02  # of the idle power, for a load to have moved a sensor
_MOST_UNSTEADINESS = 0.05  # of the highest power, between two steady runs of one load
_MOST_CONTRAST_ERROR = 0.5  # of the steady runs' rise above idle
_EDGE_ERROR_S = 0.0005  # The loads start and stop no more exactly, which the fit cannot know.
_TOLERATED_ERROR_S, _TOLERATED_SHARE_OF_PERIOD, _TOLERATED_SHARE_OF_LAG = 0.01, 0.5, 0.25
_TOO_FEW_READINGS = "its readings do not resolve the steady runs; try a longer --duration-s"


@dataclass(frozen=True)
class LoadCheck:
    """One load on one sensor. `expected_j` is the steady power times the short phases' time."""

    load: str
    steady_w: float
    steady_runs_w: list[float]
    short_s: float
    expected_j: float
    energy_j: float | None  # None if the fit left it unresolved
    low_j: float
    high_j: float
    error: float | None  # as a fraction of `expected_j`
    interval_holds: bool


@dataclass(frozen=True)
class SensorResult:
    name: str
    device: str | None
    kind: SensorKind
    period_s: float | None
    idle_w: float | None
    calibration: Calibration | None
    reason: str | None  # why there is no calibration
    checks: list[LoadCheck]


@dataclass(frozen=True)
class Results:
    """The contents of a calibration file."""

    format_version: int
    pyxphi_version: str
    machine: Machine
    sensors: list[SensorResult]
    notes: list[str]


def results_of(summary: _Json, sensors: Sequence[Description], measurement: Measurement) -> Results:
    """Evaluates the `summary()` of the recording that `measurement` describes."""
    fitted = {entry["name"]: entry for entry in summary["energy"]["sensors"]}
    times_s = {name: region["total_s"] for name, region in summary["regions"].items()}
    found = [_result(each, fitted.get(each.name, {}), times_s, measurement) for each in sensors]
    notes = [*measurement.notes, *filter(None, map(_unsteadiness_note, found))]
    return Results(FORMAT_VERSION, VERSION, measurement.machine, found, notes)


def _result(
    sensor: Description, fitted: _Json, times_s: Mapping[str, float], measurement: Measurement
) -> SensorResult:
    identity = sensor.name, sensor.device, kind_of(sensor, measurement.machine.cpu)
    response, regions = fitted.get("response"), fitted.get("regions", {})
    found = {load: _check(load, regions, times_s) for load in measurement.loads}
    checks = [check for check in found.values() if check]
    idle = found[IDLE]
    if not response or not idle or len(checks) < len(found):
        return SensorResult(*identity, None, None, None, _TOO_FEW_READINGS, checks)
    # The lowest figure is the safest, since other work and a warm chip only add to it.
    idle_w = min(w for w in (fitted["baseline_w"], *idle.steady_runs_w) if w is not None)
    calibration = _calibration(response, idle_w)
    strongest = max(checks, key=lambda check: check.steady_w)
    reason = _why_unusable(calibration, response["period_s"], idle, strongest)
    usable = None if reason else calibration
    return SensorResult(*identity, response["period_s"], idle_w, usable, reason, checks)


def _check(load: str, regions: _Json, times_s: Mapping[str, float]) -> LoadCheck | None:
    """Returns None without a truth, which is when a steady run is unresolved."""
    steady, short = [steady_region(load, run) for run in STEADY_RUNS], short_region(load)
    if short not in regions or any(regions[name]["energy_j"] is None for name in steady):
        return None
    runs_w = [regions[name]["energy_j"] / times_s[name] for name in steady]
    steady_w = statistics.fmean(runs_w)
    expected_j = steady_w * times_s[short]
    energy_j, low_j, high_j = (regions[short][key] for key in ("energy_j", "low_j", "high_j"))
    error = energy_j / expected_j - 1 if energy_j is not None and expected_j else None
    # The truth is itself known only to lie between the two steady runs.
    holds = low_j <= max(runs_w) * times_s[short] and min(runs_w) * times_s[short] <= high_j
    return LoadCheck(
        load, steady_w, runs_w, times_s[short], expected_j, energy_j, low_j, high_j, error, holds
    )


def _short_w(check: LoadCheck) -> float:
    """Returns the short phases' power, or the middle of its bounds if it is unresolved."""
    middle_j = (check.low_j + check.high_j) / 2
    return (middle_j if check.energy_j is None else check.energy_j) / check.short_s


def _calibration(response: _Json, idle_w: float) -> Calibration:
    def value_and_error_s(name: str) -> tuple[float, float]:
        value_s = response[f"{name}_s"]
        if value_s is None:  # A counter has no window.
            return 0.0, 0.0
        low_s, high_s = response[f"{name}_range_s"]
        return value_s, max(value_s - low_s, high_s - value_s, _EDGE_ERROR_S)

    delay, window, filter_ = map(value_and_error_s, ("delay", "window", "filter"))
    return Calibration(*delay, *window, *filter_, idle_w)


def _why_unusable(
    found: Calibration, period_s: float, idle: LoadCheck, strongest: LoadCheck
) -> str | None:
    if min(strongest.steady_runs_w) <= (1 + _LEAST_RISE) * max(idle.steady_runs_w):
        return "no load moved it"
    lag_s = found.delay_s + found.window_s + found.filter_s
    error_s = max(found.delay_error_s, found.window_error_s, found.filter_error_s)
    tolerated_s = max(
        _TOLERATED_ERROR_S, _TOLERATED_SHARE_OF_PERIOD * period_s, _TOLERATED_SHARE_OF_LAG * lag_s
    )
    if error_s > tolerated_s:
        return (
            f"its response is not determined, being uncertain by {1e3 * error_s:.0f} ms; "
            "try a longer --duration-s on a quiet machine"
        )
    # A response outside all that the fit tries can have narrow ranges. It then fails to tell the
    # short phases apart.
    rise_w = strongest.steady_w - idle.steady_w
    if abs(_short_w(strongest) - _short_w(idle) - rise_w) > _MOST_CONTRAST_ERROR * rise_w:
        return "its response is not determined: the best one does not explain the short phases"
    return None


def _unsteadiness_note(sensor: SensorResult) -> str | None:
    if not sensor.checks:
        return None
    worst = max(sensor.checks, key=lambda check: max(check.steady_runs_w) - check.steady_w)
    first_w, last_w = worst.steady_runs_w
    if abs(first_w - last_w) <= _MOST_UNSTEADINESS * max(each.steady_w for each in sensor.checks):
        return None
    return (
        f"{sensor.name} was unsteady: {first_w:.1f} W in the first {worst.load} run and "
        f"{last_w:.1f} W in the last. The machine was busy or warming up, so the errors say less."
    )
