"""pyxphi's own messages between ranks. They are sent only at the start and the end."""

import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from mpi4py import MPI

_Value = TypeVar("_Value")

_FIRST_NAP_S, _LONGEST_NAP_S = 50e-6, 5e-3
_VOTE_TAG, _VERDICT_TAG = 1, 2

# A failing rank leaves without waiting, and MPI still needs these buffers.
_abandoned_requests: list["MPI.Request"] = []


def running_mpi() -> Any:
    """The module mpi4py.MPI if the program has started MPI and not yet ended it, else None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def wait_asleep(request: "MPI.Request") -> None:
    """MPI's own waits spin, which would show in the power readings."""
    nap_s = _FIRST_NAP_S
    while not request.Test():
        time.sleep(nap_s)
        nap_s = min(2 * nap_s, _LONGEST_NAP_S)


def tree_parent(rank: int) -> int:
    """In a binomial tree, which reaches P ranks in log2 P rounds."""
    return rank - (1 << rank.bit_length() - 1)


def tree_children(rank: int, size: int) -> Iterator[int]:
    step = 1 << rank.bit_length()
    while rank + step < size:
        yield rank + step
        step *= 2


class World:
    """A private copy of COMM_WORLD. Every method is collective."""

    def __init__(self, mpi: Any) -> None:
        self.mpi = mpi
        self.comm: MPI.Intracomm = mpi.COMM_WORLD.Dup()
        self.rank, self.size = self.comm.rank, self.comm.size

    def from_first_rank(self, value: _Value) -> _Value:
        shared: _Value = self.comm.bcast(value)
        return shared

    def first_message(self, message: str | None) -> str | None:
        """The message of the lowest rank that has one."""
        sender = self.comm.allreduce(self.size if message is None else self.rank, self.mpi.MIN)
        return None if sender == self.size else str(self.comm.bcast(message, root=sender))

    def all_agree(self, vote: bool = True, *, wait: bool = True) -> bool:
        """Sleep until all ranks are here, and say whether all voted yes.

        A rank that votes no need not `wait`, which matters if the others may never come.
        """
        parents = [tree_parent(self.rank)] if self.rank else []
        children = list(tree_children(self.rank, self.size))
        for senders, receivers, tag in (
            (children, parents, _VOTE_TAG),
            (parents, children, _VERDICT_TAG),
        ):
            answers = [bytearray(1) for _ in senders]
            receives = map(self.comm.Irecv, answers, senders, [tag] * len(senders))
            self._complete(list(receives), wait)
            vote = vote and all(answer[0] for answer in answers)
            sends = [self.comm.Isend(bytes([vote]), receiver, tag) for receiver in receivers]
            self._complete(sends, wait)
        return vote

    def free(self) -> None:
        self.comm.Free()

    @staticmethod
    def _complete(requests: list["MPI.Request"], wait: bool) -> None:
        for request in requests:
            if wait:
                wait_asleep(request)
            elif not request.Test():
                _abandoned_requests.append(request)
