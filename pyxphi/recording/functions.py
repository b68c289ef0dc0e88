"""The instrument behind `--functions`: every Python function becomes a region."""

import dis
import fnmatch
import sys
import threading
from types import CodeType, FrameType
from typing import Any

from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.instruments import Context
from pyxphi.recording.regions import LONGEST_NAME, Region, make_region

_NEVER = ("pyxphi", "runpy", "importlib._bootstrap*", "_frozen_importlib*")
_RESUME = dis.opmap["RESUME"]


class FunctionRegions(dict[int, tuple[Region | None, int, CodeType]]):
    """By the address of a code object, which each entry keeps alive; functions.c reads it."""

    def __init__(self, include: tuple[str, ...], exclude: tuple[str, ...]) -> None:
        super().__init__()
        self._include = include or ("*",)
        self._exclude = (*_NEVER, *exclude)

    def add(self, frame: FrameType) -> tuple[Region | None, int, CodeType]:
        code = frame.f_code
        name = f"{frame.f_globals.get('__name__', '?')}.{code.co_qualname}"[:LONGEST_NAME]
        is_wanted = _matches(name, self._include) and not _matches(name, self._exclude)
        # A frame that is entered past this instruction is a generator being resumed.
        first_offset = 2 * code.co_code[::2].find(_RESUME)
        entry = (make_region(name) if is_wanted else None, first_offset, code)
        return self.setdefault(id(code), entry)


class FunctionTracing:
    def __init__(self, regions: FunctionRegions) -> None:
        self._regions = regions
        threading.setprofile(self._start_in_new_thread)
        _recorder.trace_functions(regions)

    def stop(self) -> None:
        threading.setprofile(None)
        if sys.getprofile() is self._regions:
            sys.setprofile(None)

    after_fork = stop

    def _start_in_new_thread(self, frame: FrameType, event: str, argument: Any) -> None:
        _recorder.trace_functions(self._regions)


def start(context: Context) -> FunctionTracing | None:
    options = context.options
    if not options.records_functions:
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
