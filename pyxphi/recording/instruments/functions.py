"""The instrument behind `--functions`: every Python function becomes a region."""

import dis
import fnmatch
import sys
import threading
from types import CodeType, FrameType
from typing import Any, Literal

from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.context import Context
from pyxphi.recording.regions import LONGEST_NAME, Region, make_region

_NEVER = ("pyxphi", "runpy", "importlib._bootstrap*", "_frozen_importlib*")
# What pyxphi's other modules call is not the program's doing.
_CALL_THE_PROGRAM = (
    "pyxphi.cli",
    "pyxphi.run",
    "pyxphi.recording.decorating",
    "pyxphi.recording.offload.api",
    "pyxphi.recording.program",
)
_RESUME = dis.opmap["RESUME"]

_Entry = tuple[Region | Literal[False] | None, int, CodeType]


class FunctionRegions(dict[int, _Entry]):
    """By the address of a code object, which each entry keeps alive; functions.c reads it."""

    def __init__(self, include: tuple[str, ...], exclude: tuple[str, ...]) -> None:
        super().__init__()
        self._include = include or ("*",)
        self._exclude = (*_NEVER, *exclude)

    def add(self, frame: FrameType) -> _Entry:
        code = frame.f_code
        name = f"{frame.f_globals.get('__name__', '?')}.{code.co_qualname}"[:LONGEST_NAME]
        # A frame that is entered past this instruction is a generator being resumed.
        first_offset = 2 * code.co_code[::2].find(_RESUME)
        return self.setdefault(id(code), (self._region_of(name), first_offset, code))

    def _region_of(self, name: str) -> Region | Literal[False] | None:
        if _matches(name, ("pyxphi",)) and not _matches(name, _CALL_THE_PROGRAM):
            return False
        is_wanted = _matches(name, self._include) and not _matches(name, self._exclude)
        return make_region(name) if is_wanted else None


class FunctionTracing:
    def __init__(self, regions: FunctionRegions) -> None:
        self._regions = regions
        threading.setprofile(self._start_in_new_thread)
        _recorder.trace_functions(regions)

    def stop(self) -> None:
        threading.setprofile(None)
        if id(sys.getprofile()) == id(self._regions):
            sys.setprofile(None)

    after_fork = stop

    def _start_in_new_thread(self, frame: FrameType, event: str, argument: Any) -> None:
        _recorder.trace_functions(self._regions)


def start(context: Context) -> FunctionTracing | None:
    options = context.options
    if not options.records_functions or context.role == "parent":
        return None
    if sys.getprofile() is not None:
        warn_once("functions", "another profiler is active, so functions are not recorded")
        return None
    return FunctionTracing(FunctionRegions(options.functions_include, options.functions_exclude))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    """A pattern also covers all that is inside what it names, as `solver` does `solver.step`."""
    return any(
        fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(name, f"{pattern}.*")
        for pattern in patterns
    )
