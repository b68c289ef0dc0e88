"""Facts about the hardware that the user supplies, since a log cannot know them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyxphi.analysis.figure import Figure, Unavailable, Value
from pyxphi.analysis.logs import AlignedRank
from pyxphi.errors import InputError


class Given(NamedTuple):
    host_frequency_ghz: Figure
    device_frequency_ghz: Figure
    device_cores: Figure
    vectorisation_intensity: Figure
    operations_per_cycle: Figure


NAMES = Given._fields


def checked(given: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in given.items():
        if name not in NAMES:
            raise InputError(f"{name!r} cannot be given; use one of {', '.join(NAMES)}")
        if (number := _positive_number(value)) is None:
            raise InputError(f"{name} is {value!r}; give a number above 0")
        numbers[name] = number
    return numbers


def parse_assignments(assignments: list[str]) -> dict[str, float]:
    """Reads the `NAME=VALUE` words of a command line."""
    pairs = (assignment.partition("=") for assignment in assignments)
    return checked({name.strip().replace("-", "_"): value for name, _, value in pairs})


def given_for(rank: AlignedRank, overrides: Mapping[str, float]) -> Given:
    """Returns a rank's facts. Those given for the analysis win over the program's metadata."""
    values = {**rank.log.attrs("metadata"), **overrides}

    def fact(name: str) -> Figure:
        if number := _positive_number(values.get(name)):
            return Value(number)
        fault = f"is {values[name]!r}, not a number above 0" if values.get(name) else "is not given"
        remedy = f"use report --given {name}=N, or pyxphi.metadata({name}=N)"
        return Unavailable(f"{name} {fault}", remedy)

    return Given(*map(fact, NAMES))


def _positive_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 < number < math.inf and not isinstance(value, bool) else None
