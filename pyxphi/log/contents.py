"""What a rank's log holds, whether it lies in a journal, in HDF5 or in memory."""

import contextlib
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyxphi.errors import LogError
from pyxphi.log.schema import FORMAT_VERSION, Table
from pyxphi.log.tables.regions import KINDS, NO_PATH

Rows = NDArray[Any]
BATCH_ROWS = 1 << 16


class DamagedLogError(LogError):
    """One rank's file cannot be read; the others may be fine."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path.name} is damaged or unreadable ({cause})")
        self.path, self._cause = path, str(cause)

    def __reduce__(self) -> tuple[Any, ...]:
        return DamagedLogError, (self.path, self._cause)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file makes a reader raise into `DamagedLogError`."""
    try:
        yield
    except LogError:
        raise
    except (OSError, ValueError, LookupError, RuntimeError, TypeError, struct.error) as error:
        raise DamagedLogError(path, error) from error


def refuse_newer_format(path: Path, format_version: int) -> None:
    if format_version > FORMAT_VERSION:
        raise LogError(
            f"{path} has format_version {format_version}, and this pyxphi reads versions up to "
            f"{FORMAT_VERSION}; install a newer pyxphi"
        )


class PathRow(NamedTuple):
    parent: int
    name: str
    kind: str
    offload: bool


ROOT_PATH = PathRow(NO_PATH, "", KINDS[0], False)


class Thread(NamedTuple):
    name: str
    system_id: int
    is_task: bool
    process_id: int = 0  # where the log does not say


class CallPaths:
    """The calling tree as arrays indexed by path. A parent comes before its children."""

    def __init__(self, rows: Sequence[PathRow]) -> None:
        self.rows = rows
        self.parent = np.array([row.parent for row in rows], np.intp)
        self.name = [row.name for row in rows]
        self.kind = np.array([KINDS.index(row.kind) for row in rows], np.intp)
        self.offload = np.array([row.offload for row in rows], bool)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def depth(self) -> NDArray[np.intp]:
        """0 for a region at the top."""
        depths = [-1]
        for row in self.rows[1:]:
            depths.append(depths[row.parent] + 1)
        return np.array(depths, np.intp)

    @cached_property
    def recursive(self) -> NDArray[np.bool_]:
        """Whether a path lies inside another of the same name."""
        children: list[list[int]] = [[] for _ in self.rows]
        for path, row in enumerate(self.rows[1:], start=1):
            children[row.parent].append(path)
        recursive = np.zeros(len(self), bool)
        open_counts = dict.fromkeys(self.name, 0)
        pending = [(path, True) for path in children[NO_PATH]]
        while pending:
            path, entering = pending.pop()
            open_counts[self.name[path]] += 1 if entering else -1
            if entering:
                recursive[path] = open_counts[self.name[path]] > 1
                pending += [(path, False), *((child, True) for child in children[path])]
        return recursive

    def named(self, name: str) -> NDArray[np.bool_]:
        return np.array([False, *(own == name for own in self.name[1:])])

    def inside(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Marks the chosen paths, and all that lie inside one of them."""
        marked = [False, *chosen[1:].tolist()]
        for path, row in enumerate(self.rows) if chosen.any() else ():
            marked[path] |= marked[row.parent]
        return np.array(marked)

    def around(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Marks the chosen paths, and all that hold one of them."""
        marked = chosen.tolist()
        for path in range(len(self) - 1, NO_PATH, -1) if chosen.any() else ():
            marked[self.rows[path].parent] |= marked[path]
        return np.array(marked)

    def outermost(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Marks those of the chosen paths that lie inside no other."""
        inside = self.inside(chosen)
        return np.asarray(inside & ~inside[self.parent])


class RankLog(ABC):
    """One rank's log, on its own clock. It keeps no file open between calls."""

    path: Path
    schemas: Mapping[str, Table]

    @property
    @abstractmethod
    def paths(self) -> CallPaths: ...

    @property
    @abstractmethod
    def threads(self) -> Sequence[Thread]: ...

    @abstractmethod
    def attrs(self, name: str = "/") -> Mapping[str, Any]:
        """The attributes of a table, a group or "/"; none if there is no such thing."""

    @abstractmethod
    def notes(self, name: str) -> list[dict[str, Any]]: ...

    @abstractmethod
    def length(self, name: str) -> int: ...

    @abstractmethod
    def _read(self, name: str, start: int, stop: int) -> Rows: ...

    def has(self, name: str) -> bool:
        return name in self.schemas

    def tables(self, prefix: str = "") -> list[str]:
        return sorted(name for name in self.schemas if name.startswith(prefix))

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Rows:
        """A new structured array of the rows that the slice `start:stop` would give."""
        start, stop, _ = slice(start, stop).indices(self.length(name))
        if start >= stop:
            return np.empty(0, self.schemas[name].fields)
        return self._read(name, start, stop)

    def batches(self, name: str, rows: int = BATCH_ROWS) -> Iterator[Rows]:
        """All rows, a bounded number at a time; none if there is no such table."""
        for start in range(0, self.length(name) if self.has(name) else 0, rows):
            yield self.read(name, start, start + rows)

    def dropped_rows(self, name: str) -> int:
        return int(self.attrs(name).get("dropped_rows", 0))


@dataclass
class Description:
    """Everything in a log but its tables' rows."""

    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    paths: list[PathRow] = field(default_factory=lambda: [ROOT_PATH])
    threads: list[Thread] = field(default_factory=list)
    notes: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def describe(self, name: str, /, **attributes: Any) -> None:
        self.attributes.setdefault(name.strip("/"), {}).update(attributes)

    def append_note(self, name: str, note: dict[str, Any]) -> None:
        self.notes.setdefault(name, []).append(note)
