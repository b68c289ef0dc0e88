"""The energy totals, and each sensor's part in them."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.energy.summary import energy_summary
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import explanation, figure, left_out

_MOST_ESSENTIAL_NOTES = 3
_MOST_SENSORS = 64
_MOST_GAPS = 20
_SENSOR_HEADERS = ("node", "sensor", "scope", "in the total", "J", "mean W", "gaps s")
_GAP_HEADERS = ("node", "sensor", "cause", "from s", "to s", "bridged")


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    energy = energy_summary(logs, window)
    yield line(_total(energy), "bold")
    notes = energy["notes"]
    yield from map(line, notes[:_MOST_ESSENTIAL_NOTES])
    yield from map(line, left_out(len(notes) - _MOST_ESSENTIAL_NOTES, "notes", "--show sensors"))


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    energy = energy_summary(logs, window)
    yield heading(_total(energy))
    if sensors := energy["sensors"]:
        yield table(_SENSOR_HEADERS, map(_sensor_row, sensors[:_MOST_SENSORS]), text_columns=4)
        yield from map(line, left_out(len(sensors) - _MOST_SENSORS, "sensors"))
    for sensor in sensors[:_MOST_SENSORS]:
        yield from _sensor_remarks(sensor)
    yield from map(line, energy["notes"])
    if gaps := sorted(energy["gaps"], key=lambda gap: gap["bridged"]):
        yield heading("Gaps in the readings (a bridged one is in the totals)")
        yield table(_GAP_HEADERS, map(_gap_row, gaps[:_MOST_GAPS]), text_columns=3)
        yield from map(line, left_out(len(gaps) - _MOST_GAPS, "gaps"))


def _total(energy: dict[str, Any]) -> str:
    if energy["total_j"] is None:
        return f"Energy: unavailable, since {explanation(energy)}."
    labels = energy["source"] if energy["complete"] else f"{energy['source']}, partial"
    total = f"Energy: {figure(energy['total_j'])} J ({labels})"
    if energy["accelerator_j"] is not None and energy["host_j"] is not None:
        host = f"{figure(energy['host_j'])} J" + " (modelled)" * (energy["source"] == "modelled")
        total += f": host {host}, accelerators {figure(energy['accelerator_j'])} J"
    return f"{total}; it covers {energy['covers']}"


def _sensor_row(sensor: dict[str, Any]) -> tuple[str, ...]:
    if sensor["counted"]:
        role = "modelled" if sensor["source"] == "modelled" else "yes"
    else:
        role = "no, modelled" if sensor["source"] == "modelled" else "no"
    figures = (figure(sensor[key]) for key in ("energy_j", "mean_w", "unknown_s"))
    return sensor["node"], sensor["name"], sensor["scope"], role, *figures


def _sensor_remarks(sensor: dict[str, Any]) -> Iterator[RenderableType]:
    subject = f"{sensor['name']} on {sensor['node']}"
    if sensor["disagreement"] is not None:
        yield line(f"{subject}: {sensor['disagreement']:+.1%} against the energy counter.")
    elif sensor["counted"] and sensor["method"] == "integrated from power":
        yield line(f"{subject}: integrated from power readings.")
    if sensor["clock_error_s"] is not None:
        yield line(f"{subject}: clock aligned to {figure(1e3 * sensor['clock_error_s'], 2)} ms.")


def _gap_row(gap: dict[str, Any]) -> tuple[str, ...]:
    times = (f"{gap[key]:.3f}" for key in ("start_s", "end_s"))
    return gap["node"], gap["sensor"], gap["cause"], *times, "yes" if gap["bridged"] else "no"
