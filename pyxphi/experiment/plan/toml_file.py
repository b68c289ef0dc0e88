"""Reads a plan. A fault is reported with its key and remedy before anything runs."""

import difflib
import itertools
import json
import math
import re
import reprlib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pyxphi.errors import InputError
from pyxphi.experiment.controls.knobs import HOST_FREQUENCY
from pyxphi.experiment.plan import validators
from pyxphi.experiment.plan.definition import LAUNCHERS, NODES, Plan, combinations, size
from pyxphi.experiment.plan.placeholders import (
    fill,
    is_name,
    is_number,
    names_in,
    placeholders_in,
    sole_name,
)
from pyxphi.experiment.records import OBJECTIVES, Grid, Timing
from pyxphi.recording.options import resolve_options, variable_name

MAX_PLAN_BYTES = 1 << 20
MAX_CONFIGURATIONS = 100_000
_DAY_S = 86400

SETTINGS: dict[str, validators.Check] = {
    "command": validators.command,
    "region": validators.text,
    "repeats": validators.whole_number(1, 10_000),
    "seed": validators.whole_number(0, 2**63 - 1),
    "system": validators.text,
    "launcher": validators.choice(*LAUNCHERS),
    "hosts": validators.host_names,
    "remote_shell": validators.command,
    "sbatch_flags": validators.words,
    "objective": validators.choice(*OBJECTIVES),
    "budget": validators.whole_number(4, 200),
    "max_slowdown_percent": validators.number(0, 1e6),
}
_TIMING = {
    "idle_before_s": validators.number(0, _DAY_S),
    "idle_after_s": validators.number(0, _DAY_S),
    "cooldown_s": validators.number(0, _DAY_S),
    "cooldown_margin_percent": validators.number(0, 100),
    "timeout_s": validators.number(0.001, 30 * _DAY_S),
    "expected_run_s": validators.number(0, 30 * _DAY_S),
}
# Caps are whole watts, since amdgpu drops a fraction, and RAPL rounds it.
_CONTROLS = {
    HOST_FREQUENCY: validators.number(0.1, 10),
    "host_power_cap_w": validators.whole_number(1, 4000),
    "gpu_power_cap_w": validators.whole_number(1, 4000),
    "gpu_clock_mhz": validators.whole_number(10, 10_000),
}
_TABLES = ("static", "space", "controls", "env", "timing")
_ACTED_ON = {NODES: validators.whole_number(1, 100_000), HOST_FREQUENCY: _CONTROLS[HOST_FREQUENCY]}
_SET_BY_THE_SWEEP = {
    variable_name("output"): "each execution gets a folder under the sweep's -o",
    variable_name("idle_before_s"): "set idle_before_s in [timing]",
    variable_name("idle_after_s"): "set idle_after_s in [timing]",
}
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 100


def load_plan(path: Path) -> Plan:
    document = _read_toml(path)
    try:
        return parse_plan(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_plan(document: Mapping[str, Any]) -> Plan:
    _refuse_unknown_keys(document, [*SETTINGS, *_TABLES], table="")
    tables = {name: checked(name, document.get(name, {}), _table) for name in _TABLES}
    _refuse_unknown_keys(tables["timing"], _TIMING, table="timing")
    _refuse_unknown_keys(tables["controls"], _CONTROLS, table="controls")
    grids = {name: _grid(name, tables[name]) for name in ("static", "space", "controls")}
    _check_parameters(grids)
    if "command" not in document:
        raise InputError('command is missing; add command = "..." above the first table')
    timing = {
        name: checked(f"timing.{name}", value, _TIMING[name])
        for name, value in tables["timing"].items()
    }
    plan = Plan(
        **{
            name: checked(name, document[name], SETTINGS[name])
            for name in SETTINGS & document.keys()
        },
        static=grids["static"],
        space=grids["space"] | grids["controls"],
        controls=list(grids["controls"]),
        env=_variables(tables["env"]),
        timing=Timing(**timing),
    )
    _check_placeholders(plan)
    _check_recording_options(plan)
    return plan


def checked(key: str, value: Any, check: validators.Check) -> Any:
    try:
        return check(value)
    except ValueError as error:
        raise InputError(f"{key} cannot be {_BRIEF.repr(value)}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_PLAN_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the plan {path}: {error.strerror}") from None
    if len(content) > MAX_PLAN_BYTES:
        raise InputError(f"{path} is too large for a plan; the limit is 1 MiB")
    try:
        return tomllib.loads(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the plan as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}; write each key once as key = value, with texts in "
            "straight quotes, and in 'single' ones if they hold a backslash"
        ) from None


def _table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("write it as a table: its name in brackets, then a line for each key")
    return value


def _refuse_unknown_keys(given: Iterable[str], known: Iterable[str], table: str) -> None:
    for name in given:
        if name not in known:
            place = "move it into [controls]" if name in _CONTROLS else _right_place(name)
            remedy = place or _nearest(name, known) or f"use {', '.join(known)}"
            raise InputError(f"there is no key {f'{table}.{name}'.lstrip('.')!r}; {remedy}")


def _right_place(name: str) -> str:
    if name in SETTINGS:
        return "move it above the first table"
    if name in _TIMING:
        return "move it into [timing]"
    return "move it into [static] or [space]" if name in _ACTED_ON else ""


def _nearest(name: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f"did you mean {matches[0]}?" if matches else ""


def _grid(table: str, given: Mapping[str, Any]) -> Grid:
    grid, checks = {}, _CONTROLS if table == "controls" else _ACTED_ON
    for name, value in given.items():
        key = f"{table}.{name}"
        if not is_name(name):
            raise InputError(f"{key!r} cannot name a parameter; use letters, digits, _ and -")
        if name in ("command", "system"):
            raise InputError(f"{key} cannot be a parameter; {_right_place(name)}")
        grid[name] = checked(key, value, validators.levels)
        for level in grid[name] if name in checks else ():
            checked(key, level, checks[name])
    return grid


def _variables(given: Mapping[str, Any]) -> dict[str, str]:
    for name in given:
        if not re.fullmatch(r"[^=\s\0]+", name):
            raise InputError(f"{name!r} in [env] cannot name a variable; leave out = and spaces")
        if name in _SET_BY_THE_SWEEP:
            raise InputError(f"env.{name} is set by the sweep; {_SET_BY_THE_SWEEP[name]}")
        if name in SETTINGS or name in _TIMING:
            raise InputError(f"env.{name} is a setting, not a variable; {_right_place(name)}")
    return {name: checked(f"env.{name}", given[name], validators.scalar_text) for name in given}


def _check_parameters(grids: Mapping[str, Grid]) -> None:
    for first, second in itertools.combinations(grids, 2):
        for name in sorted(grids[first].keys() & grids[second].keys()):
            raise InputError(f"{name} is in both [{first}] and [{second}]; keep it in one")
    if (count := math.prod(map(size, grids.values()))) > MAX_CONFIGURATIONS:
        shown = f"{count:,}" if count < 10**30 else "over 10^30"
        raise InputError(
            f"the parameters make {shown} configurations and the limit is "
            f"{MAX_CONFIGURATIONS:,}; list fewer values"
        )


def _check_placeholders(plan: Plan) -> None:
    parameters = plan.parameters
    used = {NODES, *plan.knobs}
    texts = [("command", word) for word in plan.command]
    for key, text in texts + [(f"env.{name}", text) for name, text in plan.env.items()]:
        for factors in placeholders_in(text):
            names = [name for name in factors if is_name(name)]
            for name in names:
                _check_use(key, text, name, parameters, is_factor=len(factors) > 1)
            used.update(names)
    for name, levels in parameters.items():
        is_label = name in plan.static and len(levels) == 1 and not _right_place(name)
        if name not in used and not is_label:
            key = f"{'static' if name in plan.static else 'space'}.{name}"
            remedy = _right_place(name) or f"put {{{name}}} in the command or in [env]"
            if name in _CONTROLS:
                remedy = f"move it into [controls], or {remedy}"
            raise InputError(f"{key} would change nothing; {remedy}")


def _check_use(key: str, text: str, name: str, parameters: Grid, is_factor: bool) -> None:
    if name not in parameters:
        remedy = _nearest(name, parameters) or (
            f"add it to [static] or [space], or write {{{{{name}}}}} to pass the braces on"
        )
        raise InputError(f"{key} has {{{name}}}, which is no parameter; {remedy}")
    if is_factor and not all(map(is_number, parameters[name])):
        raise InputError(f"{key} multiplies {name}; give that parameter numbers only")
    has_lists = any(isinstance(level, list) for level in parameters[name])
    if has_lists and key == "command" and sole_name(text) != name:
        raise InputError(f"{name} holds lists of arguments; let {{{name}}} be a word of its own")


def _check_recording_options(plan: Plan) -> None:
    """Refuses a bad PYXPHI_* value, which would fail each execution in turn."""
    for variable, text in plan.env.items():
        if variable.startswith("PYXPHI_"):
            names = names_in([text])
            grid = {name: levels for name, levels in plan.parameters.items() if name in names}
            for values in combinations(grid):
                resolve_options({}, {variable: fill(text, values)})
