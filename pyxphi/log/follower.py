"""Follows a rank's log as it grows, from its journal into its HDF5 file."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyxphi.log.contents import DamagedLogError, RankLog, Rows
from pyxphi.log.folder import journal_path, log_path
from pyxphi.log.hdf5_reader import Hdf5Log
from pyxphi.log.journal_tail import JournalTail, ReplacedError
from pyxphi.log.schema import Table

# A rank may be far ahead by the time that its rows are read, so the oldest in a ring are left.
_SAFE_PART_OF_RING = 0.9


class NewRows(NamedTuple):
    rows: Rows
    first: int  # the number of the first of them
    skipped: int  # how many unread rows came before it; if negative, so many were read before


class Follower:
    """Hands out each row at most once. It writes nothing, locks nothing and keeps no file open."""

    def __init__(self, folder: Path, rank: int) -> None:
        self._journal_path, self._log_path = journal_path(folder, rank), log_path(folder, rank)
        self._log: JournalTail | Hdf5Log | None = None
        self._read_rows: Counter[str] = Counter()

    @property
    def is_final(self) -> bool:
        """Whether the log has become HDF5, and so will not change any more."""
        return isinstance(self._log, Hdf5Log)

    @contextlib.contextmanager
    def advanced(self) -> Iterator[RankLog]:
        """Gives the log as it is now. `take` belongs inside the block."""
        with contextlib.ExitStack() as stack:
            if not isinstance(self._log, Hdf5Log):
                try:
                    tail = self._log or JournalTail(self._journal_path)
                    stack.enter_context(tail.advanced())
                    self._log = tail
                except DamagedLogError as damage:
                    self._log = self._finished_log(damage)
            yield self._log

    def take(self, table: Table, most_rows: int, repeated: int = 0) -> NewRows:
        """Returns the newest rows that were not taken yet, after `repeated` ones that were."""
        log, unread = self._log, self._read_rows[table.name]
        if log is None or not (length := log.length(table.name)):
            return NewRows(np.empty(0, table.fields), 0, 0)
        first = max(unread - repeated, length - most_rows, 0)
        if isinstance(log, JournalTail) and (oldest := log.first_in_ring(table.name)):
            first = max(first, length - int(_SAFE_PART_OF_RING * (length - oldest)))
        rows = log.read(table.name, first)
        self._read_rows[table.name] = length
        return NewRows(rows, first, first - unread)

    def _finished_log(self, journal_damage: DamagedLogError) -> Hdf5Log:
        try:
            log = Hdf5Log(self._log_path)
        except DamagedLogError:
            if self._journal_path.exists():
                raise journal_damage from None
            raise
        for name in ("run_id", "process_id") if self._log else ():
            if self._log and self._log.attrs().get(name) not in (None, log.attrs().get(name)):
                raise ReplacedError
        return log
