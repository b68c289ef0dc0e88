"""Spells out a rank's samples as stacks of functions and lines."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from pyxphi.analysis.arrays import Ints
from pyxphi.analysis.mpi.trace import function_names
from pyxphi.analysis.rank import AlignedRank
from pyxphi.log.reader import RankLog, Rows
from pyxphi.log.schema import Table
from pyxphi.log.tables import samples as tables
from pyxphi.log.tables.mpi import OWN_FUNCTION
from pyxphi.log.tables.samples import GROUP, HITS, decode_text, is_interpreter

CPU_CLOCK = "cpu-clock"
NO_SYMBOL = "(no symbol)"
IN_MPI = "MPI"  # stands for the library of a sample within an MPI call

_LAUNCHERS = ("recording/program.py", "cli/notebook.py")
_OWN_MESSAGES = "(waiting for other ranks to start or end)"
_MPI_BINDING = re.compile(r"/(libxphi_mpi|libmpi)[^/]*$|/mpi4py/")
_C_LIBRARY = re.compile(r"/(libc|libpthread)[.-][^/]*$")
_SYSTEM_LIBRARY = re.compile(r"^\[vdso\]$|/lib(c|m|gomp|omp|gfortran|ffi|stdc\+\+)[.-][^/]*$")
_STARTING_FRAMES = 3  # the C library's, below main or a thread's function


class Place(NamedTuple):
    """A function (line 0) or one of its lines. A native function's `file` is its library."""

    language: str
    file: str
    function: str
    line: int = 0

    @property
    def file_name(self) -> str:
        return self.file.rpartition("/")[2]


class Frame(NamedTuple):
    function: Place
    line: Place | None  # None without debug information


Stack: TypeAlias = tuple[Frame, ...]  # the outermost first
CallPath: TypeAlias = tuple[Place, ...]  # a stack's functions
# Gives the function at each of some offsets in a library that a rank had loaded.
FunctionNames: TypeAlias = Callable[[RankLog, str, list[int]], dict[int, str]]


def path_of(stack: Stack) -> CallPath:
    return tuple(frame.function for frame in stack)


def is_in_mpi(path: CallPath) -> bool:
    return path[-1].file == IN_MPI


def is_programs(place: Place) -> bool:
    """Whether a function has a name, and lies outside the system's and the compilers' libraries."""
    return place.function != NO_SYMBOL and not _SYSTEM_LIBRARY.search(place.file)


def leading_function(path: CallPath) -> str:
    """Returns the innermost function that means something to the program's author."""
    return next(filter(is_programs, reversed(path)), path[-1]).function


class ThreadSamples(NamedTuple):
    """Consecutive samples of one thread."""

    thread_id: int
    time_ns: Ints
    weight: Ints
    label: Ints


class Stacks:
    """Turns one rank's numbers for stacks, native places and MPI calls into frames."""

    def __init__(self, rank: AlignedRank) -> None:
        self._rank, attrs = rank, rank.log.attrs(GROUP)
        self._interpreter = attrs.get("interpreter", "")
        self._launchers = {f"{attrs.get('own_folder')}/{file}" for file in _LAUNCHERS}
        self._symbols = {
            (of_library["library"], offset): (function, file, line)
            for of_library in rank.log.notes(tables.SYMBOL_NOTES)
            for offset, function, file, line in of_library["places"]
        }
        self._texts = b""
        self._python: dict[int, Stack] = {}
        self._native: dict[int, Stack] = {}
        self._read_rows: Counter[str] = Counter()
        self.read_more()

    def read_more(self) -> None:
        """Takes in the stacks that a running rank has added since the last call."""
        self._mpi_calls = [
            _OWN_MESSAGES if it == OWN_FUNCTION else it for it in function_names(self._rank)
        ]
        self._texts += self._new_rows(tables.TEXTS).tobytes()
        for stack, parent, file, function, line in self._new_rows(tables.STACKS).tolist():
            place = Place("python", self._text(file), self._text(function), line)
            self._python[stack] = self._pushed(place, self._python.get(parent, ()))
        for offset, library, stack, parent in self._new_rows(tables.CALLERS).tolist():
            self._python[stack] = self._python.get(parent, ())
            self._native[stack] = (*self._native.get(parent, ()), self._frame(library, offset))

    def name_functions(self, hits: Rows, names_in: FunctionNames) -> None:
        """Looks up the native functions that some samples lie in, which a journal does not name."""
        for library_id in np.unique(hits["library"]).tolist():
            library = self._text(library_id)
            offsets = np.unique(hits["offset"][hits["library"] == library_id]).tolist()
            if unknown := [it for it in offsets if (library, it) not in self._symbols]:
                names = names_in(self._rank.log, library, unknown)
                self._symbols |= {(library, it): (names.get(it), "", 0) for it in unknown}

    def _new_rows(self, table: Table) -> Rows:
        if not self._rank.log.has(table.name):
            return np.empty(0, table.fields)
        rows = self._rank.read(table.name, self._read_rows[table.name])
        self._read_rows[table.name] += len(rows)
        return rows

    def of_hits(self, hits: Rows) -> tuple[list[Stack], Ints]:
        """Returns the stack of each distinct place, and the place of each sample."""
        calls = hits["flags"] >> tables.HIT_MPI_SHIFT
        columns = [hits["stack"], hits["library"], hits["offset"], calls]
        order = np.lexsort(columns)
        sites = np.column_stack(columns)[order]
        is_first = np.r_[True, (sites[1:] != sites[:-1]).any(axis=1)][: len(sites)]
        index = np.empty(len(sites), np.int64)
        index[order] = np.cumsum(is_first) - 1
        return [self._stack(*site) for site in sites[is_first].tolist()], index

    def weights(self, hits: Rows) -> Counter[Stack]:
        stacks, index = self.of_hits(hits)
        weights: Counter[Stack] = Counter()
        for stack, weight in zip(stacks, np.bincount(index, hits["weight"]).tolist(), strict=True):
            weights[stack] += round(weight)
        return weights

    def by_thread(self, label_of: Callable[[Stack], int]) -> Iterator[ThreadSamples]:
        """Yields all samples with a number for their stack, a batch and a thread at a time."""
        for hits in self._rank.batches(HITS.name):
            hits = hits[np.lexsort((hits["time_ns"], hits["tid"]))]
            stacks, index = self.of_hits(hits)
            labels = np.array([label_of(stack) for stack in stacks], np.int64)[index]
            threads, firsts = np.unique(hits["tid"], return_index=True)
            columns = (np.split(it, firsts[1:]) for it in (hits["time_ns"], hits["weight"], labels))
            yield from map(ThreadSamples, threads.tolist(), *columns)

    def _stack(self, stack: int, library: int, offset: int, mpi_call: int) -> Stack:
        python, innermost = self._python.get(stack, ()), self._frame(library, offset)
        callers = self._native.get(stack, ())
        if 0 < mpi_call <= len(self._mpi_calls):
            # If the walk has not got out of MPI, all the callers that it found are MPI's own.
            places = (n for n, it in enumerate(callers) if _MPI_BINDING.search(it.function.file))
            callers = callers[: next(places, len(callers) * _is_binding(innermost))]
            innermost = Frame(Place("native", IN_MPI, self._mpi_calls[mpi_call - 1]), None)
        elif python and (not library or self._is_plumbing(innermost)):
            return python
        if not python:
            callers = _without_start(callers)
        return (*python, *(it for it in callers if not self._is_plumbing(it)), innermost)

    def _is_plumbing(self, frame: Frame) -> bool:
        library = frame.function.file
        return is_interpreter(library, self._interpreter) or library.endswith("/libxphi_ompt.so")

    def _frame(self, library_id: int, offset: int) -> Frame:
        library = self._text(library_id)
        name, file, line = self._symbols.get((library, offset), (None, "", 0))
        function = Place("native", library, name or NO_SYMBOL)
        # pyxphi's own source is of no use to the program's author.
        has_line = file and not function.file_name.startswith("libxphi")
        return Frame(function, function._replace(file=file, line=line) if has_line else None)

    def _pushed(self, place: Place, callers: Stack) -> Stack:
        """Adds a frame, unless it is one through which pyxphi started the program or the cell."""
        if place.file in self._launchers or (place.file == "<frozen runpy>" and not callers):
            return ()
        return (*callers, Frame(place._replace(line=0), place))

    def _text(self, start: int) -> str:
        return decode_text(self._texts[start : max(self._texts.find(b"\0", start), start)])


def _is_binding(frame: Frame) -> bool:
    return frame.function.file.endswith("/libxphi_mpi.so")


def _without_start(callers: Stack) -> Stack:
    outermost = enumerate(callers[:_STARTING_FRAMES], start=1)
    return callers[
        max((n for n, it in outermost if _C_LIBRARY.search(it.function.file)), default=0) :
    ]
