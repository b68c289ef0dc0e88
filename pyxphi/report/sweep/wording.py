"""The words in which the terminal and the page describe a sweep."""

import math
from collections.abc import Mapping
from typing import Any

from pyxphi.report.wording import counted

Row = Mapping[str, Any]

UNITS = {"energy": "j", "time": "s", "edp": "js"}
SYMBOLS = {"energy": "J", "time": "s", "edp": "J·s"}
NAMES = {"energy": "energy", "time": "time", "edp": "EDP"}
TITLES = {"energy": "energy", "time": "time", "edp": "energy-delay product"}
_MOST_RIVALS_NAMED = 3


def value_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(value) or "(none)"
    return str(value).lower() if isinstance(value, bool) else str(value)


def settings_text(values: Row) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in values.items())


def mean_of(row: Row, objective: str) -> float | None:
    mean: float | None = row[f"{objective}_{UNITS[objective]}"]
    return mean


def margin_of(row: Row, objective: str) -> float | None:
    high: float | None = row[f"{objective}_high_{UNITS[objective]}"]
    return None if high is None else high - (mean_of(row, objective) or 0)


def number_text(value: float, like: float | None = None) -> str:
    """Four significant digits, or the decimals that `like` needs for four."""
    decimals = 3 - math.floor(math.log10(like or value or 1))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def estimate_text(row: Row, objective: str) -> str:
    mean, margin = mean_of(row, objective), margin_of(row, objective)
    if mean is None:
        return "–"
    return number_text(mean) + ("" if margin is None else f" ± {number_text(margin, like=mean)}")


def heading(objective: str, is_modelled: bool) -> str:
    label = "modelled " * (is_modelled and objective != "time")
    return f"{label}{NAMES[objective]} ({SYMBOLS[objective]})"


def verdict(optimum: Row, objective: str) -> str:
    """A rival is named by the settings in which it differs."""
    if optimum["clear_winner"]:
        return "clear winner" + ("" if optimum["whole_space"] else " among those that ran")
    if not optimum["whole_space"] and optimum["chosen_by"] != "model":
        return "no clear winner: it is only the best of those that ran"
    if margin_of(optimum, objective) is None:
        return "no clear winner: nothing was repeated, so there are no intervals"
    own = optimum["config"]
    named = "; ".join(
        settings_text({name: value for name, value in rival.items() if value != own[name]})
        for rival in optimum["rivals"][:_MOST_RIVALS_NAMED]
    )
    more = len(optimum["rivals"]) - _MOST_RIVALS_NAMED
    return f"no clear winner: its rivals have {named}" + (f"; and {more} more" if more > 0 else "")


def scope_text(results: Row) -> str:
    plan = results["plan"]
    region = f"region {plan['region']}" if plan["region"] else "whole program"
    parts = [counted(results["executions"], "execution"), f"{results['search']} search", region]
    if (limit := plan["max_slowdown_percent"]) is not None:
        parts.append(f"at most {limit:g} % slower than the fastest")
    return ", ".join(parts)


def space_size(results: Row) -> int:
    return math.prod(map(len, results["plan"]["space"].values()))


def coverage_text(best: Row, results: Row) -> str:
    """Empty where every configuration ran."""
    count = space_size(results)
    if best["tried"] == count:
        return ""
    text = f"{best['tried']} of {count} configurations ran."
    for objective, optimum in best["optima"].items():
        if optimum and optimum["chosen_by"] == "model":
            runs = optimum["succeeded"]
            check = f"confirmed by {runs} executions" if runs > 1 else "not yet confirmed"
            text += f" The models chose the {TITLES[objective]} optimum, {check}."
    return text


def duration_text(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60:02d} min"
