"""Adds the symbols and the source text of its samples to a journal, on its way to HDF5."""

import calendar
import os
import socket
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path

import numpy as np

from pyxphi.cxx_names import demangled
from pyxphi.log.contents import RankLog
from pyxphi.log.journal_reader import JournalLog
from pyxphi.log.tables import samples
from pyxphi.log.tables.samples import (
    CALLERS,
    GROUP,
    HITS,
    STACKS,
    TEXTS,
    decode_text,
    is_interpreter,
)
from pyxphi.profiler import elf, symbols


def add_symbols(log: JournalLog) -> None:
    """Does nothing on another node, whose libraries of the same names may be others."""
    if log.attrs()["node"] != socket.gethostname():
        return
    texts = b"".join(rows.tobytes() for rows in log.batches(TEXTS.name))
    native_lines: dict[str, list[int]] = defaultdict(list)
    by_library = _numbers_by_text(log, [HITS.name, CALLERS.name], "library", "offset", texts)
    for library, offsets in by_library.items():
        if _is_worth_reading(log, library):
            places = symbols.native_places(library, offsets)
            for _, _, file, line in places:
                native_lines[file].append(line)
            shown = [(at, name, _shown(file), line) for at, name, file, line in places]
            note = {"library": decode_text(library), "places": shown}
            log.description.append_note(samples.SYMBOL_NOTES, note)
    if native_lines and symbols.line_tool() is None:
        problem = "native lines need addr2line on the PATH (package binutils)"
        log.description.describe(GROUP, problems=[*log.attrs(GROUP).get("problems", ()), problem])
    for file, lines in native_lines.items():
        _add_source(log, _shown(file), file, lines, is_python=False)
    for text, lines in _numbers_by_text(log, [STACKS.name], "file", "line", texts).items():
        file = text.decode(errors="surrogatepass")
        _add_source(log, decode_text(text), file, lines, is_python=True)
    log.description.describe(GROUP, has_symbols=True)


def running_function_names(log: RankLog, library: str, offsets: list[int]) -> dict[int, str]:
    """Names functions of a running rank, if the file that is here is surely the one it loaded.

    On another node, that holds only in the rank's working folder and on the run's file system.
    """
    if not library.startswith("/") or is_interpreter(library, log.attrs(GROUP)["interpreter"]):
        return {}
    try:
        status = os.stat(library)
        is_shared = status.st_dev == log.path.parent.stat().st_dev != os.stat("/").st_dev
    except OSError:
        return {}
    folder = Path(log.attrs()["working_folder"])
    is_shared |= folder != folder.parent and Path(library).is_relative_to(folder)
    is_same_file = is_shared or log.attrs()["node"] == socket.gethostname()
    if not is_same_file or status.st_ctime >= _latest_start_s(log):
        return {}
    places = elf.locate(os.fsencode(library), offsets)
    return {offset: demangled(it.function) for offset, it in places.items() if it.function}


def _latest_start_s(log: RankLog) -> int:
    """Returns a wall time by which the program had started. The log has it in whole seconds."""
    return calendar.timegm(time.strptime(log.attrs()["started"], "%Y-%m-%dT%H:%M:%SZ")) + 2


def _numbers_by_text(
    log: JournalLog, tables: list[str], text_column: str, number_column: str, texts: bytes
) -> dict[bytes, list[int]]:
    """Each process stores its own copy of a text."""
    numbers: dict[bytes, set[int]] = defaultdict(set)
    for rows in chain.from_iterable(map(log.batches, tables)):
        for start in np.unique(rows[text_column]).tolist():
            text = texts[start : max(texts.find(b"\0", start), start)]
            numbers[text].update(rows[number_column][rows[text_column] == start].tolist())
    return {text: sorted(each) for text, each in numbers.items()}


def _is_worth_reading(log: JournalLog, library: bytes) -> bool:
    """A killed run may be recovered long afterwards, when its program has been built anew."""
    if is_interpreter(decode_text(library), log.attrs(GROUP)["interpreter"]):
        return False
    ended_s = _latest_start_s(log) + (log.attrs()["end_ns"] - log.attrs()["begin_ns"]) / 1e9
    try:
        return library.startswith(b"/") and (
            "process_cpu_ns" in log.attrs(GROUP) or os.stat(library).st_ctime < ended_s
        )
    except OSError:
        return False


def _add_source(log: JournalLog, shown: str, file: str, lines: list[int], is_python: bool) -> None:
    path = Path(log.attrs()["working_folder"], file)
    if texts := symbols.source_lines(path, lines, is_python):
        log.description.append_note(samples.SOURCE_NOTES, {"file": shown, "lines": texts})


def _shown(file: str) -> str:
    return decode_text(os.fsencode(file))
