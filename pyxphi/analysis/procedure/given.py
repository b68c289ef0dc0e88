"""Facts about the hardware that the user supplies, since a log cannot know them."""

import math
from collections.abc import Mapping
from typing import Any

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.procedure.quantities import Missing, Quantities
from pyxphi.errors import InputError

NAMES = (
    "host_frequency_ghz",
    "device_frequency_ghz",
    "device_cores",
    "vectorisation_intensity",
    "operations_per_cycle",
)


def checked(given: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in given.items():
        if name not in NAMES:
            raise InputError(f"{name!r} cannot be given; use one of {', '.join(NAMES)}")
        if (number := positive_number(value)) is None:
            raise InputError(f"{name} is {value!r}; give a number above 0")
        numbers[name] = number
    return numbers


def parse_assignments(assignments: list[str]) -> dict[str, float]:
    """From the `NAME=VALUE` words of a command line."""
    pairs = (assignment.partition("=") for assignment in assignments)
    return checked({name.strip().replace("-", "_"): value for name, _, value in pairs})


def give(logs: RunLogs, given: Mapping[str, float]) -> RunLogs:
    """Makes the values hold for all that is reported from `logs`."""
    given_so_far(logs).update(given)
    return logs


def given_so_far(logs: RunLogs) -> dict[str, float]:
    given: dict[str, float] = logs.cached("given", dict)
    return given


def given_for(rank: AlignedRank, overrides: Mapping[str, float]) -> Quantities:
    """What is given for the analysis wins over what the program stored as metadata."""
    values = {**rank.log.attrs("metadata"), **overrides}
    found: Quantities = {}
    for name in NAMES:
        fault = f"is {values[name]!r}, not a number above 0" if values.get(name) else "is not given"
        found[name] = positive_number(values.get(name)) or Missing(
            f"{name} {fault}", f"use report --given {name}=N, or pyxphi.metadata({name}=N)"
        )
    return found


def positive_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 < number < math.inf and not isinstance(value, bool) else None
