"""The newest rows of a rank's power sensors, held in memory as a log of their own."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyxphi.log.contents import CallPaths, RankLog, Rows, Thread
from pyxphi.log.follower import Follower

# A reading is judged by its neighbours, so its joules are final only with enough on each side.
_FEWEST_CONTEXT_ROWS, _MOST_CONTEXT_ROWS = 1 << 9, 1 << 13
_CONTEXT_UPDATES = 12  # of a counter, which then shows its pace


class Held(NamedTuple):
    """The end of a table."""

    rows: Rows
    first: int = 0  # the number of the first of them in the table
    context: int = 0  # how many of them only serve to judge those that follow


class PowerRows(RankLog):
    """Its tables hold only their newest rows. All else is as in the rank's whole log."""

    _log: RankLog

    def __init__(self) -> None:
        self.held: dict[str, Held] = {}

    def extend(self, follower: Follower, log: RankLog) -> None:
        """Adds the new rows. After a gap, they take the place of the old ones."""
        self.path, self.schemas, self._log = log.path, log.schemas, log
        for name in log.tables("power"):
            rows, first, skipped = follower.take(log.schemas[name], _MOST_CONTEXT_ROWS)
            if skipped:
                if len(rows) < (needed := 2 * self._context_rows(name, rows)):
                    stop = first + len(rows)
                    rows = log.read(name, first := max(stop - needed, 0), stop)
                context = min(self._context_rows(name, rows), len(rows) // 2) if first else 0
                self.held[name] = Held(rows, first, context)
            elif len(rows):
                held = self.held.get(name, Held(rows[:0]))
                self.held[name] = held._replace(rows=np.concatenate([held.rows, rows]))

    def trim(self) -> bool:
        """Forgets the oldest rows of tables that have grown long. Returns whether any had."""
        has_trimmed = False
        for name, (rows, first, old_context) in self.held.items():
            context = self._context_rows(name, rows)
            if len(rows) > max(old_context, context) + 2 * context:
                kept = rows[-2 * context :].copy()
                self.held[name] = Held(kept, first + len(rows) - len(kept), context)
                has_trimmed = True
        return has_trimmed

    def _context_rows(self, name: str, rows: Rows) -> int:
        """Returns enough rows for several updates of a counter, or for a meter's window."""
        attrs = self.attrs(name)
        if attrs.get("reading") == "energy":
            updates = int(np.count_nonzero(np.diff(rows[attrs["value_columns"][0]])))
            needed = len(rows) * _CONTEXT_UPDATES // max(updates, 1)
        else:
            needed = len(rows) * attrs.get("window_ns", 0) // max(int(np.ptp(rows["time_ns"])), 1)
        return int(min(max(needed, _FEWEST_CONTEXT_ROWS), _MOST_CONTEXT_ROWS))

    @property
    def paths(self) -> CallPaths:
        return self._log.paths

    @property
    def threads(self) -> Sequence[Thread]:
        return self._log.threads

    def attrs(self, name: str = "/") -> Mapping[str, Any]:
        return self._log.attrs(name)

    def notes(self, name: str) -> list[dict[str, Any]]:
        return self._log.notes(name)

    def length(self, name: str) -> int:
        return len(self.held[name].rows) if name in self.held else 0

    def _read(self, name: str, start: int, stop: int) -> Rows:
        return self.held[name].rows[start:stop].copy()
