"""A run's energy in a window, with all that a reader must know before quoting it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.power.gaps import gaps_of
from pyxphi.analysis.power.nodes import REST_SUFFIX
from pyxphi.analysis.power.series import PowerSeries, SensorFacts
from pyxphi.analysis.window import Window
from pyxphi.sensors.description import INCLUDES_ACCELERATORS

Entry = dict[str, Any]

_ROUNDING_NS = 1000
_NOTABLE_DISAGREEMENT = 0.02
_CLOCK_GOAL_S = 1e-3
_MOST_NAMED = 3
# A region's edges blur by about the sensor's resolution, which should be a small part of it.
_RESOLUTIONS_PER_REGION = 5


def totals(logs: RunLogs, all_series: Iterable[PowerSeries], window: Window) -> Entry:
    sensors, gaps, facts = [], [], []
    for series in all_series:
        sensors.append(_entry(series, window))
        gaps += gaps_of(series, window)
        facts.append(series.facts)
    _add_disagreements(sensors)
    counted = [each for each in sensors if each["counted"]]
    host_j, accelerator_j = (
        _sum(each["energy_j"] for each in counted if each["scope"] == scope)
        for scope in ("host", "accelerator")
    )
    recorded_j = _sum([host_j, accelerator_j])
    unseen = _unseen_nodes(logs, sensors)
    lacks = _lacks(logs, sensors)
    is_modelled = any(each["source"] == "modelled" for each in counted)
    return {
        "source": None if recorded_j is None else "modelled" if is_modelled else "measured",
        "total_j": None if unseen else recorded_j,
        "host_j": None if unseen else host_j,
        "accelerator_j": None if unseen and _missing_ranks(logs) else accelerator_j,
        "recorded_j": recorded_j,
        "complete": recorded_j is not None and not unseen and not lacks,
        **_reason(unseen, sensors, recorded_j),
        "sensors": sensors,
        "gaps": gaps,
        "lacks": lacks,
        "notes": [*lacks, *_remarks(sensors), *_bursts(facts), *_problems(logs)],
    }


def _entry(series: PowerSeries, window: Window) -> Entry:
    energy_j, known_ns = series.curve.within(window)
    unknown_ns = window.length_ns - known_ns
    resolution_ns = series.resolution_ns
    needed_ns = resolution_ns * len(window.starts_ns)
    return {
        "name": series.name,
        "node": series.node,
        "scope": series.scope,
        "source": series.source,
        "counted": series.counted,
        "energy_j": energy_j if known_ns else None,
        "mean_w": 1e9 * energy_j / known_ns if known_ns else None,
        "method": _method(series),
        "covers": series.covers,
        "inside": series.inside,
        "device": series.device,
        "shared": series.shared,
        "readings": len(series.time_ns),
        "unknown_s": unknown_ns / 1e9 if unknown_ns > _ROUNDING_NS else 0.0,
        "resolution_s": resolution_ns / 1e9 or None,
        "below_resolution": bool(
            window.length_ns < needed_ns * (_RESOLUTIONS_PER_REGION if window.region else 1)
        ),
        "disagreement": None,
        "clock_error_s": None if series.clock_error_ns is None else series.clock_error_ns / 1e9,
    }


def _method(series: PowerSeries) -> str:
    if series.source == "modelled":
        return "CPU-time model"
    if series.derived_curve is not None:
        return "difference of sensors"
    return "energy counter" if series.reading == "energy" else "integrated from power"


def _add_disagreements(sensors: list[Entry]) -> None:
    """On a device's power reading: by which fraction it is above the device's energy counter."""
    counters = {
        (each["node"], each["device"]): each["mean_w"]
        for each in sensors
        if each["device"] and each["method"] == "energy counter"
    }
    for each in sensors:
        counter_w = counters.get((each["node"], each["device"]))
        if counter_w and each["mean_w"] and each["method"] == "integrated from power":
            each["disagreement"] = each["mean_w"] / counter_w - 1


def _sum(joules: Iterable[float | None]) -> float | None:
    known = [each for each in joules if each is not None]
    return float(np.sum(known)) if known else None


def _missing_ranks(logs: RunLogs) -> set[int]:
    return set(range(logs.size)) - {rank.number for rank in logs.ranks}


def _unseen_nodes(logs: RunLogs, sensors: list[Entry]) -> str | None:
    """Why a whole node may be missing from the totals, which are then unknown."""
    placed = {n for rank in logs.ranks for n in rank.log.attrs().get("power_node_ranks", ())}
    if unplaced := sorted(_missing_ranks(logs) - placed):
        return (
            f"the log of rank {_some(map(str, unplaced))} is missing, and may hold a node's power"
        )
    hosts = [each for each in sensors if each["counted"] and each["scope"] == "host"]
    read = {each["node"] for each in hosts if each["energy_j"] is not None and _is_host(each)}
    unread = sorted({rank.node for rank in logs.ranks} - read)
    if unread and any(map(_is_host, hosts)):
        return f"no host sensor of {_some(unread)} has readings in this window"
    return None


def _is_host(sensor: Entry) -> bool:
    return sensor["covers"] not in ("extra", "memory")


def _reason(unseen: str | None, sensors: list[Entry], recorded_j: float | None) -> Entry:
    if not sensors:
        return {"reason": "the logs hold no power readings", "remedy": "record with --power auto"}
    if unseen or recorded_j is None:
        return {
            "reason": unseen or "no counted sensor has readings in this window",
            "remedy": "see each sensor's own figure, and `pyxphi doctor` on that node",
        }
    return {"reason": None, "remedy": None}


def _lacks(logs: RunLogs, sensors: list[Entry]) -> list[str]:
    """What makes the totals lower than the truth."""
    counted = [each for each in sensors if each["counted"]]
    lacks = []
    if gapped := [each for each in counted if each["unknown_s"]]:
        longest_s = max(each["unknown_s"] for each in gapped)
        lacks.append(f"The totals lack {_names(gapped)} for up to {longest_s:.3g} s; see the gaps.")
    if counted and not any(each["scope"] == "host" and _is_host(each) for each in counted):
        lacks.append("The totals lack the host, for which no sensor was chosen.")
    if unread := [name for rank in logs.ranks for name in rank.log.attrs().get("power_unread", ())]:
        lacks.append(f"The totals lack accelerators that could not be read: {_some(unread)}.")
    if _missing_ranks(logs) and any(each["device"] for each in counted):
        lacks.append("The totals may lack a GPU that only a missing rank's log holds.")
    return lacks


def blurring_note(sensors: list[Entry]) -> str | None:
    blurred = [each for each in sensors if each["counted"] and each["below_resolution"]]
    if not blurred:
        return None
    return (
        f"The window's pieces are too short for the resolution of {_names(blurred)}, "
        "so the totals include power from just outside them."
    )


def _remarks(sensors: list[Entry]) -> Iterable[str]:
    counted = [each for each in sensors if each["counted"]]
    if modelled := [each["node"] for each in counted if each["source"] == "modelled"]:
        yield (f"Host power on {_some(modelled)} is modelled from CPU time; see `pyxphi doctor`.")
    if blurring := blurring_note(sensors):
        yield blurring
    if shared := [each for each in counted if each["shared"]]:
        yield f"{_names(shared)}: a MIG board is counted whole, and other jobs may share it."
    if wholes := [each for each in counted if each["covers"] in INCLUDES_ACCELERATORS]:
        yield f"The host's figure is all that {_names(wholes)} measures, which may be more than it."
    if rests := [each for each in counted if each["name"].endswith(REST_SUFFIX)]:
        yield f"The host's figure is {_names(rests)}: all that is not a measured accelerator."
    differing = [each for each in sensors if abs(each["disagreement"] or 0) > _NOTABLE_DISAGREEMENT]
    if differing:
        worst = max((each["disagreement"] for each in differing), key=abs)
        yield f"{_names(differing)}: power differs from the energy counter by up to {worst:+.1%}."
    if late := [each for each in sensors if (each["clock_error_s"] or 0) > _CLOCK_GOAL_S]:
        worst_ms = 1e3 * max(each["clock_error_s"] for each in late)
        yield f"The clock of {_names(late)} is aligned only to {worst_ms:.1f} ms."


def _bursts(sensors: Sequence[SensorFacts]) -> Iterable[str]:
    if names := [each.name for each in sensors if each.prints_in_bursts]:
        yield (
            f"{_some(names)} printed several numbers at once, and only the first was used; "
            "make it print one number at a time, unbuffered."
        )


def _problems(logs: RunLogs) -> list[str]:
    nodes_by_problem: dict[str, dict[str, None]] = {}
    for rank in logs.ranks:
        for problem in rank.log.attrs().get("power_problems", ()):
            nodes_by_problem.setdefault(problem, {})[rank.node] = None
    return [f"On {_some(nodes)}: {problem}." for problem, nodes in nodes_by_problem.items()]


def _names(sensors: Iterable[Entry]) -> str:
    return _some(each["name"] for each in sensors)


def _some(words: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(words))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
