"""Joules by region."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.energy.figures import OUTSIDE_NAME, Figure
from pyxphi.analysis.energy.summary import energy_summary
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import UNAVAILABLE, figure, heading, line, percent, table

_MOST_ESSENTIAL_ROWS = 6
_MOST_NAMED = 4
_MOST_SENSORS = 16
_MINOR_SHARE = 0.01  # of the total


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    energy = energy_summary(logs, window)
    balances = energy["balance"]
    if not energy["regions"]:
        return
    # Regions that are surely minor are left to the details.
    least_j = _MINOR_SHARE * sum(balance["low_j"] for balance in balances.values())
    ranked = sorted(energy["regions"].items(), key=lambda row: -_joules(row[1], "low_j", "high_j"))
    shown = dict(
        row for row in ranked[:_MOST_ESSENTIAL_ROWS] if _joules(row[1], "high_j") >= least_j
    )
    if not shown:
        return
    headers = ["region"]
    for scope, balance in balances.items():
        headers += [f"{'modelled ' * (balance['source'] == 'modelled')}{scope} J", "± %", "method"]
    yield heading("Energy, children included, with 95 % intervals")
    yield table(
        headers,
        (
            [name, *(cell for scope in balances for cell in _brief_cells(each[scope]))]
            for name, each in shown.items()
        ),
    )
    figures = [each for by_scope in shown.values() for each in by_scope.values()]
    yield from mark_lines(figures)
    if any(each["method"] == "unresolved" for each in figures):
        yield line("For the unresolved, --show energy gives joint figures and what would help.")


def _joules(by_scope: dict[str, Figure], *keys: str) -> float:
    return float(sum(each[key] for each in by_scope.values() for key in keys))


def _brief_cells(each: Figure) -> list[str]:
    energy_j = each["energy_j"]
    if energy_j is None:
        return [_interval(each), "", method_text(each)]
    doubt_j = max(each["high_j"] - energy_j, energy_j - each["low_j"])
    return [figure(energy_j), percent(doubt_j / energy_j) if energy_j else "", method_text(each)]


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    energy = energy_summary(logs, window)
    if not energy["balance"]:
        yield heading("Energy by region")
        yield line(f"Unavailable: {energy['reason']}; {energy['remedy']}.")
    for scope, balance in energy["balance"].items():
        figures = largest_first(energy, scope)
        yield heading(f"{scope_title(scope, balance)} by region")
        yield table(
            ("region", "J", "95 % interval", "own J", "dynamic J", "method"),
            (
                [
                    name,
                    *_cells(each),
                    figure(each["self_energy_j"]),
                    figure(each["dynamic_j"]),
                    method_text(each),
                ]
                for name, each in figures.items()
            ),
        )
        yield balance_line(balance)
        yield baseline_line(balance)
        yield from unresolved_lines(figures)
        yield from mark_lines(list(figures.values()))
    yield from _responses([each for each in energy["sensors"] if each["response"]])


def scope_title(scope: str, balance: Figure) -> str:
    return (
        f"Modelled {scope} energy" if balance["source"] == "modelled" else f"{scope.title()} energy"
    )


def largest_first(energy: dict[str, Any], scope: str) -> dict[str, Figure]:
    figures = [(name, each[scope]) for name, each in energy["regions"].items()]
    outside = energy["balance"][scope]["outside"]
    figures += [(OUTSIDE_NAME, outside)] if outside["high_j"] > 0 else []
    return dict(sorted(figures, key=lambda row: -row[1]["low_j"] - row[1]["high_j"]))


def _cells(each: Figure) -> list[str]:
    return [figure(each["energy_j"]), _interval(each)]


def _interval(each: Figure) -> str:
    digits = 2 if each["energy_j"] is None else 4
    return f"{figure(each['low_j'], digits)} to {figure(each['high_j'], digits)}"


def method_text(each: Figure) -> str:
    return str(each["method"] + "=" * each["split_equally"] + "!" * (each["gap_s"] > 0))


def mark_lines(figures: list[Figure]) -> Iterator[RenderableType]:
    if any(each["split_equally"] for each in figures):
        yield line("= always ran beside another region, so the two split their joules equally.")
    if gap_s := max((each["gap_s"] for each in figures), default=0):
        yield line(f"! lacks up to {gap_s:.3g} s of samples, which only its interval allows for.")


def unresolved_lines(figures: dict[str, Figure]) -> Iterator[RenderableType]:
    """A paragraph for each set of regions that are unresolved for the same reason."""
    groups: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for name, each in figures.items():
        if each["method"] == "unresolved":
            partners = tuple(each["joint"]["regions"]) if each["joint"] else ()
            groups.setdefault((each["reason"], partners), []).append(name)
    for (reason, partners), names in groups.items():
        first = figures[names[0]]
        text = f"Unresolved: {_some(names)}: {reason}."
        if joint := first["joint"]:
            text += f" Together, {_some(partners)} took {figure(joint['energy_j'])} J"
            text += f" ({_interval(joint)})."
        yield line(f"{text} To resolve it, {first['remedy']}.")


def _some(names: list[str] | tuple[str, ...]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def balance_line(balance: Figure) -> RenderableType:
    terms = {
        "in regions' own figures": balance["regions_j"],
        "outside them": balance["outside"]["self_energy_j"],
        "unresolved": balance["unresolved_j"],
    }
    shown = [f"{figure(joules)} J {what}" for what, joules in terms.items() if joules]
    return line(f"In all {figure(balance['energy_j'])} J: {', '.join(shown) or UNAVAILABLE}.")


def baseline_line(balance: Figure) -> RenderableType:
    if balance["baseline_j"] is None:
        return line(
            "For baseline and dynamic energy, record with --idle-before-s or --idle-after-s."
        )
    return line(
        f"Baseline {figure(balance['baseline_j'])} J (idle at {figure(balance['baseline_w'], 3)} W)"
        f", dynamic {figure(balance['dynamic_j'])} J."
    )


def _responses(sensors: list[Figure]) -> Iterator[RenderableType]:
    if not sensors:
        return
    yield heading("The sensors' responses, as fitted")
    yield table(
        ("sensor", "node", "follows", "readings", "delay ms", "window ms"),
        (
            [
                each["name"],
                each["node"],
                each["response"]["follows"],
                f"{each['response']['readings']:,}",
                _range_ms(each["response"]["delay_range_s"]),
                _range_ms(each["response"]["window_range_s"]),
            ]
            for each in sensors[:_MOST_SENSORS]
        ),
        text_columns=3,
    )
    if len(sensors) > _MOST_SENSORS:
        yield line(f"and {len(sensors) - _MOST_SENSORS} more in --json")
    for key, finding in (
        ("power_depends_on_call_length", "longer calls draw another power than shorter ones"),
        ("power_changes_within_calls", "the power changes within calls"),
    ):
        if names := list(dict.fromkeys(each["name"] for each in sensors if each["response"][key])):
            yield line(f"On {_some(names)}, {finding}; the intervals allow for that.")


def _range_ms(range_s: list[float] | None) -> str:
    if range_s is None:
        return "counter"
    low, high = (f"{round(1e3 * bound_s, 1) + 0.0:.1f}" for bound_s in range_s)
    return low if low == high else f"{low} to {high}"
