"""The MPI call that each thread of a rank is in, from the newest rows of its trace."""

from typing import NamedTuple

import numpy as np

from pyxphi.log.contents import Rows
from pyxphi.log.tables.mpi import OWN_FUNCTION, Action


class OpenCall(NamedTuple):
    function: str
    start_ns: int
    may_be_longer: bool = False  # than it seems, as when its first polls went unread
    may_have_ended: bool = False  # the row that would say so was not read


class _Polls(NamedTuple):
    """A thread's last calls, all of which were tests or probes that found nothing."""

    call: OpenCall
    polling_ns: int


class OpenCalls:
    """Takes a rank's rows in any number of parts, and keeps only each thread's last call."""

    def __init__(self) -> None:
        self._seen: dict[int, OpenCall] = {}
        self._polls: dict[int, _Polls] = {}
        self._known_threads: set[int] | None = None  # None until rows have been skipped

    def add(
        self,
        names: list[str],
        seen: Rows | tuple[()],
        calls: Rows,
        repeated: int = 0,
        has_skipped: bool = False,
    ) -> None:
        """Takes rows of /mpi/open_calls, and those of /mpi/calls up to a later moment.

        The first `repeated` calls were given before. Times are compared within one part only, since
        a running rank's cycle counter is converted a little differently each time.
        """
        if has_skipped:
            self._polls, self._known_threads = {}, set()
        new = calls[repeated:]
        threads = new["thread"]
        for thread in np.unique(threads).tolist() if threads.any() else [0] * bool(len(new)):
            self._seen.pop(thread, None)
            self._add_polls(names, thread, new[threads == thread] if threads.any() else new)
        if has_skipped:
            self._seen = {n: it._replace(may_have_ended=True) for n, it in self._seen.items()}
        for thread, (start_ns, function, _) in {int(row[2]): row for row in seen}.items():
            ends_ns = calls["end_ns"][calls["thread"] == thread]
            if len(ends_ns) and ends_ns.max() > start_ns:
                self._seen.pop(thread, None)
                continue
            name = names[function]
            if name == OWN_FUNCTION:  # the clock exchange, which is made in these two calls
                is_starting = len(calls) and calls["action"][-1] == Action.STARTUP
                name = "MPI_Init" if is_starting else "MPI_Finalize"
            is_unsure = has_skipped and not len(ends_ns) and start_ns < calls["end_ns"][0]
            self._seen[thread] = OpenCall(name, int(start_ns), may_have_ended=bool(is_unsure))

    def at(self, end_ns: int) -> dict[int, OpenCall]:
        """Returns each thread's call at the rank's last known moment.

        Polls that found nothing count as one call, if they fill most of the time up to then.
        """
        found = dict(self._seen)
        for thread, (call, polling_ns) in self._polls.items():
            is_in_no_other = found.get(thread, call).function == call.function
            if is_in_no_other and 2 * polling_ns > end_ns - call.start_ns:
                found[thread] = call
        return found

    def _add_polls(self, names: list[str], thread: int, calls: Rows) -> None:
        earlier = self._polls.pop(thread, None)
        may_be_longer = self._known_threads is not None and thread not in self._known_threads
        if self._known_threads is not None:
            self._known_threads.add(thread)
        if calls["action"][-1] != Action.POLL:
            return
        polls = calls[np.flatnonzero(calls["action"] != Action.POLL).max(initial=-1) + 1 :]
        is_all = len(polls) == len(calls)
        name = names[polls["function"][-1]]
        call = OpenCall(name, int(polls["start_ns"][0]), may_be_longer and is_all)
        polling_ns = int((polls["end_ns"] - polls["start_ns"]).sum())
        if earlier and is_all:
            call, polling_ns = earlier.call._replace(function=name), polling_ns + earlier.polling_ns
        self._polls[thread] = _Polls(call, polling_ns)
