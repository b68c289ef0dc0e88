"""Checks single values of a plan. Each check returns the value, or raises with the remedy."""

import math
import re
import shlex
from collections.abc import Callable
from typing import Any

from pyxphi.experiment.plan.placeholders import as_text, is_number
from pyxphi.experiment.records import Level

Check = Callable[[Any], Any]

_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|(?:\d?>>?|&>|<)\S*")


def number(lowest: float, highest: float) -> Check:
    def check(value: Any) -> float:
        if not is_number(value) or not lowest <= value <= highest:
            raise ValueError(f"use a number from {lowest:g} to {highest:.10g}, without quotes")
        return float(value)

    return check


def whole_number(lowest: int, highest: int) -> Check:
    def check(value: Any) -> int:
        if type(value) is not int or not lowest <= value <= highest:
            raise ValueError(f"use a whole number from {lowest} to {highest}, without quotes")
        return value

    return check


def choice(*choices: str) -> Check:
    def check(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"use one of {', '.join(map(repr, choices))}")
        return str(value)

    return check


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("use a text in quotes that is not empty")
    return scalar_text(value)


def scalar_text(value: Any) -> str:
    if type(value) not in (str, int, float, bool):
        raise ValueError("use a number, true, false or a text in quotes")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("use a finite number")
    if "\0" in as_text(value):
        raise ValueError("remove the NUL character, which no argument or variable can hold")
    return as_text(value)


def words(value: Any) -> list[str]:
    """Accepts a list of arguments, or a text that it splits as a shell would."""
    if isinstance(value, list) and value:
        return [scalar_text(word) for word in value]
    line = text(value).replace("\\\n", " ")
    try:
        return shlex.split(line)
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}; mend it, or give a list of arguments") from None


def command(value: Any) -> list[str]:
    split = words(value)
    if not split or not split[0]:
        raise ValueError("begin it with a program")
    if re.match(r"[A-Za-z_]\w*=", split[0]):
        raise ValueError(f"no shell runs it, so move {split[0]} into the [env] table")
    for word in split if isinstance(value, str) else ():
        is_unquoted = re.search(rf"(?<!\S){re.escape(word)}(?!\S)", value)
        if _SHELL_OPERATOR.fullmatch(word) and is_unquoted:
            raise ValueError(
                f"no shell runs it, so {word} would be an argument; put the steps in a script, "
                "or quote it if an argument is meant"
            )
    return split


def host_names(value: Any) -> list[str]:
    is_list = isinstance(value, list) and all(isinstance(name, str) for name in value)
    if not is_list or not all(re.fullmatch(r"\w[\w.-]*", name, re.ASCII) for name in value):
        raise ValueError('use a list of host names, such as ["node1", "node2"]')
    if len(set(value)) < len(value):
        raise ValueError("name each host once")
    return list(value)


def levels(value: Any) -> list[Level]:
    """Accepts the values of one parameter. A single value may stand without brackets."""
    if isinstance(value, dict):
        raise ValueError("list its values, such as [1, 2, 4]; a name cannot contain a dot")
    given = value if isinstance(value, list) else [value]
    if not given:
        raise ValueError("list at least one value")
    checked = [_level(level) for level in given]
    seen: set[object] = set()
    for level in checked:
        forms: set[object] = {repr(level) if isinstance(level, list) else as_text(level)}
        if is_number(level):
            forms.add(level)  # 1 and 1.0 differ only as text
        if forms & seen:
            raise ValueError(f"list {level!r} once; `repeats` repeats executions")
        seen |= forms
    return checked


def _level(level: Any) -> Level:
    if isinstance(level, list):
        return [scalar_text(word) for word in level]
    scalar_text(level)
    checked: Level = level
    return checked
