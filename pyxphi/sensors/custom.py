"""A user's own sensors, added from Python or by an entry point."""

import ctypes
import functools
import math
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pyxphi.errors import InputError, UnavailableError
from pyxphi.log.schema import Column
from pyxphi.log.tables.power import Description
from pyxphi.sensors import _sampler
from pyxphi.sensors.command_line import NAME_PATTERN, NAME_RULE, USER_COVERS
from pyxphi.sensors.sensor import DeniedError, Reader, Sensor, Settings
from pyxphi.sensors.sysfs import text_of

ENTRY_POINT_GROUP = "pyxphi.sensors"

added: dict[str, Sensor] = {}
listeners: list[Callable[[Sensor], None]] = []  # a recording in progress


def add_sensor(
    name: str,
    read: Callable[..., float | None] | str | os.PathLike[str],
    *,
    covers: Literal["node", "host", "accelerator", "extra", "part"],
    reading: Literal["power", "energy"] = "power",
    scale: float = 1.0,
    wraps_at: float | None = None,
    update_period_s: float | None = None,
    window_s: float | None = None,
    device: str | None = None,
) -> None:
    """Sample a sensor of your own, in the recording in progress and in all later ones.

    `read` is a function that returns a number (None for a failed read), the path of a file that
    holds one number, or a ctypes function `int read(double *value)` that returns 0 on success.
    The number times `scale` is watts, or for `reading="energy"` a count of joules that may wrap at
    `wraps_at`. `covers` says where it belongs in the totals. Ranks on one node that add the same
    name share one sensor. docs/sensors.md has the details.
    """
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"a sensor cannot be named {name!r}: use {NAME_RULE}")
    for argument, value, choices in (
        ("covers", covers, USER_COVERS),
        ("reading", reading, ("power", "energy")),
    ):
        if value not in choices:
            raise InputError(f"{argument} cannot be {value!r}: use one of {', '.join(choices)}")
    origin, make_source = _source_maker(read)
    scale = _positive("scale", scale)
    unit = "W" if reading == "power" else "J"
    column = Column(reading, "f8", unit if scale == 1 else f"{scale!r} {unit}")
    description = Description(
        name=name,
        family="user",
        covers=covers,
        reading=reading,
        value_columns=(column.name,),
        scale=scale,
        origin=origin,
        device=None if device is None else str(device),
        wraps_at=None if wraps_at is None else _positive("wraps_at", wraps_at),
        update_period_ns=_duration_ns("update_period_s", update_period_s),
        window_ns=_duration_ns("window_s", window_s),
    )
    sensor = added[name] = Sensor(description, (column,), lambda _: Reader(make_source()))
    for listener in listeners:
        listener(sensor)


def find(settings: Settings) -> list[Sensor]:
    if failures := _load_entry_points():
        raise DeniedError("; ".join(failures), "mend or uninstall the package that offers it")
    if not added:
        raise UnavailableError(
            "no sensor was added",
            f"call pyxphi.add_sensor, or offer an entry point in the group {ENTRY_POINT_GROUP}",
        )
    return list(added.values())


@functools.cache
def _load_entry_points() -> list[str]:
    if not any(map(_may_offer_sensors, sys.path)):
        return []
    from importlib.metadata import entry_points

    failures = []
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()()
        except (Exception, SystemExit) as error:
            failures.append(f"the entry point {entry_point.name} failed with {error!r}")
    return failures


def _may_offer_sensors(path_entry: str) -> bool:
    """Spares most nodes `importlib.metadata`, which imports 45 modules and visits every package."""
    listings = Path(path_entry).glob("*-[iI][nN][fF][oO]/entry_points.txt")
    return os.path.isfile(path_entry) or any(ENTRY_POINT_GROUP in text_of(it) for it in listings)


def _source_maker(read: Any) -> tuple[str, Callable[[], _sampler.Source]]:
    if isinstance(read, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return "a C function", lambda: _sampler.c_function_source(
            ctypes.cast(read, ctypes.c_void_p).value or 0
        )
    if callable(read):
        return "a Python function", lambda: _sampler.python_function_source(read)
    if isinstance(read, str | os.PathLike):
        path = Path(read).absolute()
        return str(path), lambda: _sampler.number_file_source(path)
    raise InputError(f"read cannot be {read!r}: give a function or the path of a file")


def _positive(argument: str, value: Any) -> float:
    try:
        if 0 < value < math.inf:
            return float(value)
    except TypeError:
        pass
    raise InputError(f"{argument} cannot be {value!r}: use a positive number")


def _duration_ns(argument: str, seconds: float | None) -> int | None:
    return None if seconds is None else round(_positive(argument, seconds) * 1e9)
