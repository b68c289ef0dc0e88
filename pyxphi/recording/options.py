"""Every recording option, once: each is a keyword of `record()`, a flag and a variable."""

import argparse
import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from pyxphi.errors import InputError
from pyxphi.sensors import calibration_file, command_line
from pyxphi.sensors.calibration_file import CalibrationFile

_SWITCH_WORDS = {
    **dict.fromkeys(("1", "on", "true", "yes"), True),
    **dict.fromkeys(("0", "off", "false", "no"), False),
}


def _switch(value: Any) -> bool:
    try:
        return _SWITCH_WORDS[str(value).strip().lower()]
    except KeyError:
        raise ValueError("use on or off") from None


def _number(lowest: float, highest: float) -> Callable[[Any], float]:
    def convert(value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not lowest <= number <= highest:
            raise ValueError(f"use a number from {lowest:g} to {highest:g}")
        return number

    return convert


def _choice(*choices: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"use one of {', '.join(choices)}")
        return str(value)

    return convert


def _names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))


def _power_names(value: Any) -> tuple[str, ...]:
    from pyxphi.sensors.back_ends import check_names

    return check_names(_names(value))


def _commands(value: Any) -> tuple[str, ...]:
    return command_line.checked_lines(value, command_line.COMMAND_SETTINGS)


def _agents(value: Any) -> tuple[str, ...]:
    return command_line.checked_lines(value, command_line.REMOTE_SETTINGS)


def _path(value: Any) -> Path:
    if not os.fspath(value):
        raise ValueError("name a folder")
    # Absolute, because the program may change its working folder.
    return Path(value).absolute()


def _cupti(value: Any) -> str:
    word = str(value).strip().lower()
    if word == "auto" or word in _SWITCH_WORDS:
        return "auto" if _SWITCH_WORDS.get(word, True) else "off"
    if not _path(value).exists():
        raise ValueError("use auto, off, or the path of libcupti or of its folder")
    return str(_path(value))


def _calibration(value: Any) -> CalibrationFile:
    return value if isinstance(value, CalibrationFile) else calibration_file.read(value)


def _option(default: Any, convert: Callable[[Any], Any], summary: str, metavar: str = "") -> Any:
    return field(default=default, metadata={"convert": convert, "help": summary, "meta": metavar})


@dataclass(frozen=True)
class Options:
    output: Path | None = _option(
        None, _path, "the run's folder; by default a new one under pyxphi-runs/", "DIR"
    )
    ring_dir: Path | None = _option(
        None, _path, "keep the ring and its spill here, such as on node-local storage", "DIR"
    )
    log_limit_mb: float = _option(
        20_000.0, _number(1, 1e9), "the most that a rank's log may take on disk", "MB"
    )
    abort_on_error: bool = _option(
        True, _switch, "end the whole job when one rank has an uncaught exception"
    )
    preload: bool = _option(True, _switch, "load libxphi into the command and its child programs")
    clock: str = _option(
        "auto",
        _choice("auto", "monotonic"),
        "auto: the cycle counter where the kernel trusts it; monotonic: always clock_gettime",
        "CLOCK",
    )
    clock_exchange: bool = _option(True, _switch, "number the ranks and compare clocks over MPI")
    idle_before_s: float = _option(0.0, _number(0, 86400), "sleep before the program", "SECONDS")
    idle_after_s: float = _option(0.0, _number(0, 86400), "sleep after the program", "SECONDS")
    sysfs: Path = _option(Path("/sys"), _path, "the folder that stands for /sys", "DIR")
    power: tuple[str, ...] = _option(
        ("auto",), _power_names, "auto, off, or the back ends to read, such as rapl,nvml", "LIST"
    )
    power_command: tuple[str, ...] = _option(
        (), _commands, "a shell command that prints watts; may be repeated", "COMMAND"
    )
    power_remote: tuple[str, ...] = _option(
        (), _agents, "a shell command that starts the remote agent; may be repeated", "COMMAND"
    )
    power_period_ms: float | None = _option(
        None, _number(0.1, 60000), "time between two readings: 10, or 25 for the model alone", "MS"
    )
    calibration: CalibrationFile | None = _option(
        None, _calibration, "the sensors' responses, as `pyxphi calibrate` wrote them", "FILE"
    )
    model_idle_w: float | None = _option(
        None, _number(0, 1e6), "modelled power of an idle node", "WATTS"
    )
    model_core_w: float | None = _option(
        None, _number(0, 1e6), "modelled extra power of one busy core", "WATTS"
    )
    counters: tuple[str, ...] = _option(
        (), _names, "events or groups to count in every region and offload", "LIST"
    )
    offload_counters: tuple[str, ...] = _option(
        (), _names, "events or groups to count in offloads alone", "LIST"
    )
    counter_backend: str = _option(
        "auto",
        _choice("auto", "perf", "papi"),
        "auto: perf_event_open where it knows the event, else PAPI; perf or papi: that alone",
        "NAME",
    )
    counter_period_ms: float = _option(
        10.0, _number(0.1, 60000), "time between two readings of the process's counters", "MS"
    )
    mpi_tracing: bool = _option(True, _switch, "record MPI calls")
    pcontrol: str = _option(
        "off",
        _choice("off", "ipm", "intel"),
        'regions from MPI_Pcontrol: ipm for (1, "name") and (-1, "name"), intel for (n) and (-n)',
        "STYLE",
    )
    openmp_tracing: bool = _option(True, _switch, "record OpenMP's parallel regions and targets")
    cupti: str = _option(
        "auto", _cupti, "trace CUDA's kernels: auto, off, or libcupti's file or folder", "WHERE"
    )
    nvtx: bool = _option(True, _switch, "make NVTX ranges regions")
    offload_report: float = _option(
        0, _number(0, 3), "print Intel's lines for each offload: 1 its times, 2 also bytes", "LEVEL"
    )
    functions: bool = _option(False, _switch, "make every Python function a region")
    functions_include: tuple[str, ...] = _option(
        (), _names, "only functions whose module.name matches one of these patterns", "LIST"
    )
    functions_exclude: tuple[str, ...] = _option(
        (), _names, "no functions whose module.name matches one of these patterns", "LIST"
    )
    sample: bool = _option(False, _switch, "sample by function and source line; on for a command")
    sample_event: str = _option(
        "", str, "sample on this event, such as cache-misses, not on the CPU clock", "EVENT"
    )
    sample_hz: float = _option(
        997.0, _number(1, 10000), "samples in each second that a thread runs", "HZ"
    )
    roofline: bool = _option(
        False, _switch, "measure the node's bandwidth and peak FLOP rate before the program"
    )

    @property
    def records_functions(self) -> bool:
        return bool(self.functions or self.functions_include or self.functions_exclude)


_FIELDS = {option.name: option.metadata for option in fields(Options)}
_OTHER_VARIABLES = {"counters": "PAPI_EVENTS", "offload_report": "OFFLOAD_REPORT"}


def variable_name(option: str) -> str:
    return f"PYXPHI_{option.upper()}"


def flag_name(option: str) -> str:
    return "--" + option.replace("_", "-")


def resolve_options(
    given: Mapping[str, Any],
    environment: Mapping[str, str] = os.environ,
    defaults: Options | None = None,
) -> Options:
    """None, and an empty variable, mean not given.

    A keyword or flag wins over a variable, unless PYXPHI_FORCED lists the option: that is how a
    sweep gets its own folder used by a program that names another.
    """
    forced = _names(environment.get("PYXPHI_FORCED", ""))
    for name in given.keys() - _FIELDS.keys():
        import difflib

        nearest = difflib.get_close_matches(name, _FIELDS, n=3, cutoff=0)
        raise InputError(f"there is no recording option {name!r}; the nearest are {nearest}")
    values = {}
    for name in _FIELDS:
        if given.get(name) is not None and not (
            name in forced and variable_name(name) in environment
        ):
            values[name] = _convert(name, given[name], source=name)
            continue
        for variable in (variable_name(name), _OTHER_VARIABLES.get(name, "")):
            if environment.get(variable):
                values[name] = _convert(name, environment[variable], source=variable)
                break
    return replace(defaults or Options(), **values)


def add_flags(parser: argparse.ArgumentParser, names: Collection[str] = _FIELDS) -> None:
    group = parser.add_argument_group("recording (each flag is also a PYXPHI_* variable)")
    for name in names:
        option = _FIELDS[name]
        flags = ["-o", flag_name(name)] if name == "output" else [flag_name(name)]
        if option["convert"] is _switch:
            group.add_argument(*flags, action=argparse.BooleanOptionalAction, help=option["help"])
        else:
            action = "append" if option["meta"] == "COMMAND" else "store"
            group.add_argument(*flags, action=action, metavar=option["meta"], help=option["help"])


def keywords_from_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_flags` that were given, as keywords for `record()`."""
    return {
        name: _convert(name, value, source=flag_name(name))
        for name in _FIELDS
        if (value := getattr(arguments, name, None)) is not None
    }


def _convert(name: str, value: Any, source: str) -> Any:
    try:
        return _FIELDS[name]["convert"](value)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{source} cannot be {value!r}: {error}") from None
