"""Device time, transfers and bytes of each offload."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.offloads import TIMING_WORDS, bus_bytes_per_s, offload_rows, offloads
from pyxphi.analysis.window import Window
from pyxphi.log.tables.offload import Timing
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import NO_OFFLOADS, UNAVAILABLE, explanation, figure

_MOST_ESSENTIAL_ROWS = 5
_HEADERS = ("offload", "calls", "host s", "device s", "copy s", "MB to", "MB from", "GB/s")
_FIGURE_WORDS = {
    "device_s": "device time",
    "transfer_s": "copy time",
    "bytes_to_device": "bytes",
    "bytes_from_device": "bytes",
}
_HOST_SIDE = {TIMING_WORDS[timing] for timing in (Timing.HOST, Timing.OPENMP)}

Offloads = dict[str, dict[str, Any]]


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    # Those that never leave the host would only repeat the profile.
    found = {name: it for name, it in offloads(logs, window).items() if it["devices"] != ["host"]}
    if not found:
        return
    longest = sorted(
        found, key=lambda name: -max(found[name]["host_s"], found[name]["device_s"] or 0)
    )
    shown = {name: found[name] for name in longest[:_MOST_ESSENTIAL_ROWS]}
    yield heading("Offloads, summed over ranks")
    yield table(_HEADERS, (_row(name, figures) for name, figures in shown.items()))
    notes = [f"{len(found) - len(shown)} more"] if len(found) > len(shown) else []
    if any(map(is_host_side, shown.values())):
        notes.append("* host-side time")
    if any(figures["unavailable"] for figures in shown.values()):
        notes.append(f"why {UNAVAILABLE}")
    if notes:
        yield line(f"{'; '.join(notes)}: --show offloads")


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    found = offloads(logs, window)
    yield heading("Offloads, summed over ranks")
    if not found:
        yield line(f"No offloads. {NO_OFFLOADS}")
    else:
        yield table(_HEADERS, (_row(name, figures) for name, figures in found.items()))
        yield from map(line, remarks(found))
    problems = {rank.log.attrs("offload").get("openmp_problem") for rank in logs.ranks}
    yield from (line(f"{problem}.") for problem in sorted(filter(None, problems)))
    if len(logs.ranks) > 1 and found:
        yield heading("Device time per rank")
        yield table(("offload", "ranks", "min s", "mean s", "max s"), _spread_rows(logs, window))


def is_host_side(figures: dict[str, Any]) -> bool:
    return figures["device_s"] is not None and not _HOST_SIDE.isdisjoint(figures["device_timing"])


def _row(name: str, figures: dict[str, Any]) -> list[str]:
    sizes = (figures["bytes_to_device"], figures["bytes_from_device"])
    bandwidth = bus_bytes_per_s(figures)
    return [
        name,
        f"{figures['calls']:,}",
        figure(figures["host_s"], 3),
        figure(figures["device_s"], 3) + ("*" if is_host_side(figures) else ""),
        figure(figures["transfer_s"], 3),
        *(figure(size and size / 1e6, 3) for size in sizes),
        "-" if sizes == (0, 0) else figure(bandwidth and bandwidth / 1e9, 3),
    ]


def remarks(found: Offloads) -> Iterator[str]:
    """Offloads of which the same is true share a line."""
    names_by_note = defaultdict(list)
    for name, figures in found.items():
        facts = [f"on {', '.join(figures['devices'])}"] if figures["devices"] else []
        for key in ("device", "transfer"):
            if figures[f"{key}_s"] and (timings := figures[f"{key}_timing"]):
                facts.append(f"{_FIGURE_WORDS[f'{key}_s']}: {', '.join(timings)}")
        if facts:
            names_by_note["; ".join(facts)].append(name)
        lacking: dict[str, dict[str, None]] = defaultdict(dict)
        for key, why in figures["unavailable"].items():
            lacking[explanation(why)][_FIGURE_WORDS[key]] = None
        for why, words in lacking.items():
            names_by_note[f"no {' or '.join(words)}, as {why}"].append(name)
    if any(map(is_host_side, found.values())):
        yield "* Taken on the host's side, and so with the cost of launching and waiting."
    for note, names in names_by_note.items():
        yield f"{', '.join(names)}: {note}."


def _spread_rows(logs: RunLogs, window: Window) -> Iterator[list[str]]:
    times_s = defaultdict(list)
    for row in offload_rows(logs, window):
        times_s[row["offload"]].append(row["device_s"])
    for name, each in times_s.items():
        spread = [None] * 3 if None in each else [min(each), sum(each) / len(each), max(each)]
        yield [name, str(len(each)), *map(figure, spread)]
