"""How the ranks agree on a recording that begins while mpi4py has MPI running."""

import sys
import time
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from mpi4py import MPI

_Value = TypeVar("_Value")

_FIRST_NAP_S, _LONGEST_NAP_S = 50e-6, 5e-3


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

    def meet_and_free(self) -> None:
        """Sleeps until all ranks are here. The copy cannot be used afterwards."""
        wait_asleep(self.comm.Ibarrier())
        self.comm.Free()
