"""Joules by region."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.energy.figures import OUTSIDE_NAME
from pyxphi.analysis.energy.summary import Entry, energy_summary
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import UNAVAILABLE, explanation, figure, left_out, some

_MOST_SENSORS = 16


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    energy = energy_summary(logs, window)
    if not energy["balance"]:
        yield heading("Energy by region")
        yield line(f"Unavailable: {explanation(energy)}.")
    for scope, balance in energy["balance"].items():
        figures = largest_first(energy, scope)
        yield heading(f"{scope_title(scope, balance)} by region")
        yield table(
            ("region", "J", "95 % interval", "own J", "dynamic J", "method"),
            (
                [
                    name,
                    figure(each["energy_j"]),
                    interval_text(each),
                    figure(each["self_energy_j"]),
                    figure(each["dynamic_j"]),
                    method_text(each),
                ]
                for name, each in figures.items()
            ),
        )
        yield from map(line, (balance_text(balance), baseline_text(balance)))
        yield from map(line, (*unresolved_notes(figures), *mark_notes(list(figures.values()))))
    yield from _responses(
        [each for each in energy["sensors"] if each["response"] and each["source"] == "measured"]
    )


def scope_title(scope: str, balance: Entry) -> str:
    return (
        f"Modelled {scope} energy" if balance["source"] == "modelled" else f"{scope.title()} energy"
    )


def largest_first(energy: dict[str, Any], scope: str) -> dict[str, Entry]:
    figures = [(name, each[scope]) for name, each in energy["regions"].items()]
    outside = energy["balance"][scope]["outside"]
    figures += [(OUTSIDE_NAME, outside)] if outside["high_j"] > 0 else []
    return dict(sorted(figures, key=lambda row: -row[1]["low_j"] - row[1]["high_j"]))


def interval_text(each: Entry) -> str:
    digits = 2 if each["energy_j"] is None else 4
    return f"{figure(each['low_j'], digits)} to {figure(each['high_j'], digits)}"


def method_text(each: Entry) -> str:
    return f"{each['method']}{marks(each)}"


def marks(each: Entry) -> str:
    return str("=" * each["split_equally"] + "!" * (each["gap_s"] > 0))


def mark_notes(figures: list[Entry]) -> Iterator[str]:
    if any(each["split_equally"] for each in figures):
        yield "= always ran beside another region, so the two split their joules equally."
    if gap_s := max((each["gap_s"] for each in figures), default=0):
        yield f"! lacks up to {gap_s:.3g} s of samples, which only its interval allows for."


def unresolved_notes(figures: dict[str, Entry]) -> Iterator[str]:
    """A paragraph for each set of regions that are unresolved for the same reason."""
    groups: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for name, each in figures.items():
        if each["method"] == "unresolved":
            partners = tuple(each["joint"]["regions"]) if each["joint"] else ()
            groups.setdefault((each["reason"], partners), []).append(name)
    for (reason, partners), names in groups.items():
        first = figures[names[0]]
        text = f"Unresolved: {some(names)}: {reason}."
        if joint := first["joint"]:
            text += f" Together, {some(partners)} took {figure(joint['energy_j'])} J"
            text += f" ({interval_text(joint)})."
        yield f"{text} To resolve it, {first['remedy']}."


def balance_text(balance: Entry) -> str:
    terms = {
        "in regions' own figures": balance["regions_j"],
        "outside them": balance["outside"]["self_energy_j"],
        "unresolved": balance["unresolved_j"],
    }
    shown = [f"{figure(joules)} J {what}" for what, joules in terms.items() if joules]
    return f"In all {figure(balance['energy_j'])} J: {', '.join(shown) or UNAVAILABLE}."


def baseline_text(balance: Entry) -> str:
    if balance["baseline_j"] is None:
        return "For baseline and dynamic energy, record with --idle-before-s or --idle-after-s."
    return (
        f"Baseline {figure(balance['baseline_j'])} J (idle at {figure(balance['baseline_w'], 3)} W)"
        f", dynamic {figure(balance['dynamic_j'])} J."
    )


def _responses(sensors: list[Entry]) -> Iterator[RenderableType]:
    if not sensors:
        return
    yield heading("The sensors' responses, as fitted")
    yield table(
        ("sensor", "node", "follows", "period ms", "delay ms", "window ms", "filter ms"),
        (
            [
                each["name"],
                each["node"],
                each["response"]["follows"],
                figure(1e3 * each["response"]["period_s"], 3),
                _range_ms(each["response"]["delay_range_s"]),
                _range_ms(each["response"]["window_range_s"]),
                _range_ms(each["response"]["filter_range_s"]),
            ]
            for each in sensors[:_MOST_SENSORS]
        ),
        text_columns=3,
    )
    yield from map(line, left_out(len(sensors) - _MOST_SENSORS, "sensors"))
    if names := list(
        dict.fromkeys(each["name"] for each in sensors if each["response"]["calibrated"])
    ):
        yield line(f"The fit of {some(names)} started from a calibration.")
    for key, finding in (
        ("power_depends_on_call_length", "longer calls draw another power than shorter ones"),
        ("power_changes_within_calls", "the power changes within calls"),
    ):
        if names := list(dict.fromkeys(each["name"] for each in sensors if each["response"][key])):
            yield line(f"On {some(names)}, {finding}; the intervals allow for that.")


def _range_ms(range_s: list[float] | None) -> str:
    if range_s is None:
        return "counter"
    low, high = (f"{round(1e3 * bound_s, 1) + 0.0:.1f}" for bound_s in range_s)
    return low if low == high else f"{low} to {high}"
