"""The MPI calls of all ranks in one array, with each linked to its partner."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis import _replay
from pyxphi.analysis.figure import Unavailable
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.mpi.wildcards import resolve_wildcards
from pyxphi.analysis.scratch import in_batches, scratch_array
from pyxphi.errors import UnavailableError
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import (
    MPI_CALLS,
    MPI_COMMUNICATORS,
    MPI_GROUP,
    MPI_PAUSES,
    OUTSIDE_PEER,
    Action,
    tracing_problem,
)

MOST_ROWS = 2**31 - 1
NO_LINK = -1
# Stamps of different cores, and the drift between two clock exchanges, need some slack.
_CLOCK_SLACK_NS = 20_000
# These may wait for a lock, or for their target to call MPI. The trace names no such partner.
ONE_SIDED_WAITS = (
    "MPI_Win_lock",
    "MPI_Win_unlock",
    "MPI_Win_flush",
    "MPI_Fetch_and_op",
    "MPI_Compare_and_swap",
)


@dataclass(frozen=True)
class Communicator:
    """A communicator's world ranks, in order. Only an intercommunicator has `remote_ranks`."""

    ranks: NDArray[np.int32]
    remote_ranks: NDArray[np.int32]
    key: int = 0


def why_untraced(rank: AlignedRank) -> Unavailable | None:
    """Says why the rank's log lacks MPI calls, pauses apart, if it does."""
    if problem := tracing_problem(rank.log.attrs(MPI_GROUP)):
        return Unavailable(f"MPI calls were not traced: {problem[0]}", problem[1])
    if not rank.log.has(MPI_CALLS.name):
        return Unavailable("MPI calls were not traced", "record with `pyxphi record`")
    if dropped := rank.log.dropped_rows(MPI_CALLS.name) + rank.log.dropped_rows(MPI_PAUSES.name):
        return Unavailable(
            f"{dropped} MPI events of rank {rank.number} did not fit on the disk",
            "free some space, or use --ring-dir",
        )
    return None


def may_call_mpi(logs: RunLogs) -> bool:
    """Tells whether a run whose MPI calls were not traced may have made some."""
    # One Python process that was not traced is taken to be alone. A command may not be.
    return logs.size > 1 or bool(logs.ranks[0].log.attrs(MPI_GROUP).get("may_be_unseen"))


def function_names(rank: AlignedRank) -> list[str]:
    """What the `function` column of this rank stands for."""
    return [str(name) for name in rank.log.attrs(MPI_GROUP).get("functions", ())]


@final
class MpiTrace:
    """All ranks' calls, with each send linked to its receive and each collective to its instance.

    `rows` are MPI_CALLS rows on the aligned clock, rank after rank. Their `function` and
    `communicator` are the `catalogue`'s numbers; communicator 0 stands for none.
    cython/replay/graph.h explains `links`.
    """

    def __init__(self, logs: RunLogs) -> None:
        lengths = np.zeros(logs.size + 1, np.int64)
        for rank in logs.ranks:
            if (why := why_untraced(rank)) is not None:
                raise why.error()
            lengths[rank.number + 1] = rank.log.length(MPI_CALLS.name)
        self.first_rows = np.cumsum(lengths)
        if (count := int(self.first_rows[-1])) > MOST_ROWS:
            raise UnavailableError(
                f"the run has {count} MPI events, and at most {MOST_ROWS} can be matched",
                "record a shorter run",
            )
        self.rows = scratch_array(count, MPI_CALLS.fields)
        self.links: NDArray[np.int32] = scratch_array(count, np.int32)
        self.catalogue = catalogue = Catalogue()
        self._action_counts = np.zeros((logs.size, 256), np.int64)
        self.has_outsiders = self.has_other_threads = False
        for rank in logs.ranks:
            self._load(rank)
        self.communicators = catalogue.communicators
        self._is_prematched = logs.ranks[0].is_imported
        error_ns = logs.alignment.error_ns
        self.tolerance_ns = None if error_ns is None else 2 * error_ns + _CLOCK_SLACK_NS
        self.graph = self._match()
        may_be_unresolved = self.graph.faults["open_wildcards"] and not self._is_prematched
        if may_be_unresolved and resolve_wildcards(
            self.rows, self.links, self.first_rows, self.tolerance_ns
        ):
            self.graph = self._match()
        self._check_matching(logs)

    def _match(self) -> _replay.Graph:
        functions = self.catalogue.functions
        return _replay.Graph(
            self.rows.view(np.uint8),
            self.links,
            self.first_rows,
            np.array([len(c.ranks) + len(c.remote_ranks) for c in self.communicators], np.int32),
            reduce_function=functions.get("MPI_Reduce", -1),
            claimed_receive_function=functions.get("MPI_Mrecv", -1),
            by_request=self._is_prematched,
        )

    def span_of(self, rank: int) -> slice:
        return slice(int(self.first_rows[rank]), int(self.first_rows[rank + 1]))

    def batches(self, rank: int) -> Iterator[Rows]:
        return in_batches(self.rows[self.span_of(rank)])

    def _load(self, rank: AlignedRank) -> None:
        span = self.span_of(rank.number)
        place = span.start
        for rows in self.catalogue.renumbered_batches(rank):
            rows = rows[: span.stop - place]  # a live run's log may have grown
            # As bytes, because numpy copies a structure field by field.
            self.rows[place : place + len(rows)].view(np.uint8)[:] = rows.view(np.uint8)
            place += len(rows)
            self._action_counts[rank.number] += np.bincount(rows["action"], minlength=256)
            self.has_outsiders |= bool(np.any(rows["peer"] == OUTSIDE_PEER))
            if rows["thread"].any():
                others = rows["action"][rows["thread"] != 0]
                communicates = (others >= Action.SEND) & (others <= Action.END_COLLECTIVE)
                self.has_other_threads |= bool(communicates.any())

    def _check_matching(self, logs: RunLogs) -> None:
        """Refuses a trace with any sign of a lost call, which would shift all later pairs."""
        faults = self.graph.faults
        self.has_outsiders |= any(
            np.any(c.ranks < 0) or np.any(c.remote_ranks < 0) for c in self.communicators
        )
        may_lack_calls = not self._is_prematched and (
            faults["open_wildcards"]
            or self._action_counts[:, Action.FAILED].any()
            or any(self._may_lack_calls(rank) for rank in logs.ranks)
        )
        signs = {"collectives of different kinds that met": faults["mixed_instances"]}
        if logs.complete and not self.has_outsiders:
            signs["receives with no send"] = faults["unmatched_receives"]
            signs["collectives that lack a rank"] = faults["incomplete_instances"]
            signs["sends with no receive"] = faults["unmatched_sends"] * bool(may_lack_calls)
        if may_lack_calls and self.tolerance_ns is not None:
            signs["messages that arrive before they leave"] = (
                faults["worst_inversion_ns"] > self.tolerance_ns
            )
        if found := [sign for sign, count in signs.items() if count]:
            raise UnavailableError(
                f"the ranks' MPI calls do not pair up (there are {found[0]})",
                "begin, pause and end the recording where no message is under way, on all ranks",
            )

    def _may_lack_calls(self, rank: AlignedRank) -> bool:
        return (
            not self._action_counts[rank.number, Action.STARTUP]
            or rank.log.has(MPI_PAUSES.name)
            or bool(rank.log.attrs(MPI_GROUP).get("has_fortran_bindings"))
        )


class Catalogue:
    """Numbers functions and communicators for the whole run, as the ranks' logs are read."""

    def __init__(self) -> None:
        self.functions: dict[str, int] = {}
        self.communicators = [Communicator(np.empty(0, np.int32), np.empty(0, np.int32))]
        self._number_of_key: dict[int, int] = {}

    def number_functions(self, rank: AlignedRank) -> NDArray[Any]:
        names = [*function_names(rank), "unknown"]
        return np.array([self.functions.setdefault(name, len(self.functions)) for name in names])

    def renumbered_batches(self, rank: AlignedRank) -> Iterator[Rows]:
        functions = self.number_functions(rank)
        may_wait = np.array([name.startswith(ONE_SIDED_WAITS) for name in self.functions])
        own_numbers, numbers = self._number_communicators(rank)
        for rows in rank.batches(MPI_CALLS.name):
            rows["function"] = functions.take(rows["function"], mode="clip")
            place = own_numbers.searchsorted(rows["communicator"]).clip(max=len(numbers) - 1)
            is_listed = own_numbers[place] == rows["communicator"]
            rows["communicator"] = numbers[place] * is_listed
            is_unknown = ~is_listed | (rows["action"] > max(Action))
            is_unknown |= may_wait[rows["function"]] & (rows["action"] == Action.NOTHING)
            rows["action"][is_unknown] = Action.UNKNOWN
            yield rows

    def _number_communicators(self, rank: AlignedRank) -> tuple[NDArray[Any], NDArray[Any]]:
        name = MPI_COMMUNICATORS.name
        runs = rank.log.read(name) if rank.log.has(name) else np.empty(0, MPI_COMMUNICATORS.fields)
        runs = runs[np.argsort(runs["communicator"], kind="stable")]
        own_numbers, firsts = np.unique(runs["communicator"], return_index=True)
        numbers = [0]
        for first, end in zip(firsts.tolist(), [*firsts[1:].tolist(), len(runs)], strict=False):
            key = int(runs["key"][first])
            if key not in self._number_of_key:
                self._number_of_key[key] = len(self.communicators)
                is_remote = runs["is_remote"][first:end] != 0
                local, remote = (_members_of(runs[first:end][it]) for it in (~is_remote, is_remote))
                self.communicators.append(Communicator(local, remote, key))
            numbers.append(self._number_of_key[key])
        return np.append(np.uint32(0), own_numbers), np.array(numbers, np.uint32)


def _members_of(runs: Rows) -> NDArray[np.int32]:
    steps = np.arange(runs["count"].sum()) - np.repeat(
        runs["count"].cumsum() - runs["count"], runs["count"]
    )
    members = np.repeat(runs, runs["count"])
    ranks: NDArray[np.int32] = (members["first_rank"] + members["stride"] * steps).astype(np.int32)
    return ranks


def trace_of(logs: RunLogs) -> MpiTrace | Unavailable:
    """Loads and pairs the ranks' calls, or says why that cannot be done."""
    try:
        return MpiTrace(logs)
    except UnavailableError as error:
        return Unavailable.of(error)
