"""All of CoMD's MPI calls."""

import contextlib
import functools
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import pyxphi
from comd_driver.errors import ComdError, DeviceError, SetupError

T = TypeVar("T")
Array = NDArray[Any]
Buffer = TypeVar("Buffer", Array, "array[float]")

# The tag is the direction of travel, because both neighbours may be one rank.
_DOWNWARD, _UPWARD = 0, 1
_MEMORY_REMEDY = "use a smaller box, more nodes or a larger lattice constant"


class Ranks:
    def __init__(self, communicator: MPI.Intracomm = MPI.COMM_WORLD) -> None:
        self._communicator = communicator
        self.rank = communicator.rank
        self.size = communicator.size

    def sum(self, values: Sequence[float] | Array) -> Array:
        return self._reduce(np.array(values), MPI.SUM)

    def max(self, value: float) -> float:
        return self._reduce(array("d", (value,)), MPI.MAX)[0]

    def _reduce(self, values: Buffer, operation: MPI.Op) -> Buffer:
        with pyxphi.region("commReduce", kind="reduce"):
            self._communicator.Allreduce(MPI.IN_PLACE, values, operation)
        return values

    def share(self, value: T, root: int = 0) -> T:
        shared: T = self._communicator.bcast(value, root)
        return shared

    def gather(self, value: T) -> list[T]:
        """All ranks' values on rank 0, and nothing on the others."""
        return self._communicator.gather(value) or []

    def first_given(self, value: T | None) -> T | None:
        """The value of the lowest rank that has one."""
        root = -int(self.max(-(self.size if value is None else self.rank)))
        return self.share(value, root) if root < self.size else None

    def swap(
        self, neighbours: Sequence[int], outgoing: Sequence[Array], incoming: Sequence[Array]
    ) -> None:
        """Exchange along one axis. Each argument has the lower side first, then the upper."""
        with pyxphi.region("commHalo", kind="halo"):
            if neighbours[0] == self.rank:
                if incoming[0] is not outgoing[1]:
                    incoming[0][...], incoming[1][...] = outgoing[1], outgoing[0]
                return
            communicator, (lower, upper) = self._communicator, neighbours
            requests = [
                communicator.Irecv(incoming[0], lower, tag=_UPWARD),
                communicator.Irecv(incoming[1], upper, tag=_DOWNWARD),
                communicator.Isend(outgoing[0], lower, tag=_DOWNWARD),
                communicator.Isend(outgoing[1], upper, tag=_UPWARD),
            ]
            MPI.Request.Waitall(requests)

    def swap_counts(self, neighbours: Sequence[int], counts: Sequence[int]) -> list[int]:
        outgoing, incoming = np.array(counts, np.int64), np.zeros(2, np.int64)
        self.swap(neighbours, (outgoing[:1], outgoing[1:]), (incoming[:1], incoming[1:]))
        return [int(count) for count in incoming]

    @functools.cached_property
    def _node(self) -> MPI.Comm:
        return self._communicator.Split_type(MPI.COMM_TYPE_SHARED)

    def gather_on_node(self, value: T) -> dict[int, T]:
        """Every rank of this node with its value, in order of rank."""
        return dict(self._node.allgather((self.rank, value)))

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """If the block fails on some ranks, raise one error on all. It must not communicate."""
        failure: ComdError | None = None
        try:
            yield
        except ComdError as error:
            failure = error
        except (DeviceError, MemoryError) as error:
            failure = self.explained(error)
        failure = self.first_given(failure)
        if failure is not None:
            raise failure

    def explained(self, error: DeviceError | MemoryError) -> ComdError:
        if isinstance(error, DeviceError):
            return ComdError(f"on rank {self.rank}, {error}")
        detail = f" ({error})" if str(error) else ""
        return SetupError(f"rank {self.rank} ran out of memory{detail}; {_MEMORY_REMEDY}")
