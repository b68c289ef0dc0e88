"""The lines and numbers of a potential file, with the line numbers that errors need."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from comd_driver.arrays import Doubles
from comd_driver.errors import SetupError

LARGEST_FILE_BYTES = 64 << 20

# Fortran writes D for E, and drops the letter altogether before a three-digit exponent.
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[EeDd]([-+]?\d+)|([-+]\d{3}))?", re.ASCII)


class Line(NamedTuple):
    number: int
    words: list[str]


class LineError(Exception):
    def __init__(self, line: Line, problem: str) -> None:
        super().__init__(f"line {line.number}: {problem}")


def read_lines(path: Path) -> list[Line]:
    """The lines that hold anything but a `#` comment."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise SetupError(
            f"cannot read the potential file {str(path)!r}: {error.strerror}; name its folder "
            "with -d and the file with -p, or leave out -d, -p and -t for the built-in copper"
        ) from None
    if len(text) > LARGEST_FILE_BYTES:
        raise SetupError(f"{str(path)!r} is over {LARGEST_FILE_BYTES >> 20} MiB: not a potential")
    numbered = enumerate(text.split("\n"), start=1)
    return [Line(number, words) for number, line in numbered if (words := _words(line))]


def _words(line: str) -> list[str]:
    return line.partition("#")[0].split()


def to_number(word: str) -> float | None:
    match = _NUMBER.fullmatch(word)
    if match is None:
        return None
    value = float(f"{match[1]}e{match[2] or match[3] or 0}")
    return value if math.isfinite(value) else None


def quoted(words: Sequence[str]) -> str:
    """Short, and with no control characters left for the terminal."""
    return repr(" ".join(words)[:60])


def read_tables(lines: Sequence[Line], sizes: Sequence[int], last_line: Line) -> list[Doubles]:
    """Cut the numbers of `lines` into tables. `last_line` is blamed if there are too few.

    Line breaks mean nothing if the count is right. Some writers put one value too many on a
    table's last line; that is dropped, provided that every table then starts on a new line.
    """
    by_line = [[_table_value(line, word) for word in line.words] for line in lines]
    line_ends = list(itertools.accumulate(map(len, by_line)))
    values = np.fromiter(itertools.chain.from_iterable(by_line), float)
    if len(values) < sum(sizes):
        raise LineError(
            last_line,
            f"the tables end after {len(values)} of their {sum(sizes)} values; the file is cut",
        )
    if len(values) == sum(sizes):
        return np.split(values, np.cumsum(sizes)[:-1])
    tables, start, breaks = [], 0, set(line_ends)
    for size in sizes:
        tables.append(values[start : start + size])
        start += size if start + size in breaks else size + 1
        if start not in breaks:
            break
    if len(tables[-1]) != sizes[-1] or len(tables) < len(sizes) or start != len(values):
        first_extra = lines[int(np.searchsorted(line_ends, sum(sizes), side="right"))]
        raise LineError(
            first_extra,
            f"there are {len(values)} table values, but the header announces {sum(sizes)}",
        )
    return tables


def _table_value(line: Line, word: str) -> float:
    value = to_number(word)
    if value is None:
        raise LineError(line, f"{quoted([word])} is not a finite number")
    return value
