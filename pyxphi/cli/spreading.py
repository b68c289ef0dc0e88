"""Spreads an analysis over the processes of an MPI job.

The first process runs the command as it would alone. The others only serve its `map`.
"""

import contextlib
import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pyxphi.analysis.logs import Map, map_here
from pyxphi.cli.mpi_mismatch import warn_of_hidden_site_mpi
from pyxphi.errors import InputError, PyxphiError
from pyxphi.notices import say
from pyxphi.recording.aborting import abort_job
from pyxphi.recording.launcher import current_launch
from pyxphi.recording.placement import launch_mismatch
from pyxphi.recording.world import wait_asleep

_ITEMS_PER_TURN = 64  # for each process; it bounds the memory of the items under way

_Result = TypeVar("_Result")


def run_spread(command: Callable[[Map], int]) -> int:
    """Runs a command once for the whole job, and returns its exit status on every process."""
    if current_launch().size == 1:
        return command(map_here)
    team = _Team(_started_mpi())
    if team.comm.rank:
        with _ending_the_job_on_failure():
            return team.serve()
    status = 1
    try:
        status = command(team.map)
    except PyxphiError as error:
        status = error.exit_status
        raise
    finally:
        team.dismiss(status)
    return status


def _started_mpi() -> Any:
    warn_of_hidden_site_mpi()
    try:
        from mpi4py import MPI
        from mpi4py.util import pkl5  # whose messages may exceed 2 GB
    except (ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"MPI cannot be loaded ({cause}); run this without a launcher") from None
    if mismatch := launch_mismatch():
        raise InputError(mismatch)
    return pkl5.Intracomm(MPI.COMM_WORLD)


class _Team:
    def __init__(self, comm: Any) -> None:
        self.comm = comm

    def map(self, function: Callable[..., _Result], /, *items: Iterable[Any]) -> Iterator[_Result]:
        """Deals the items out in turns, and yields the results in the items' order."""
        rows, size = zip(*items, strict=True), self.comm.size
        while turn := list(itertools.islice(rows, size * _ITEMS_PER_TURN)):
            with _ending_the_job_on_failure():
                self._wait_for_all()
                sends = [self.comm.isend((function, turn[n::size]), n) for n in range(1, size)]
                type(sends[0]).waitall(sends)
                own = _attempts(function, turn[::size])
                self._wait_for_all()
                by_process = [own, *(self.comm.recv(source=n) for n in range(1, size))]
            for number in range(len(turn)):
                outcome = by_process[number % size][number // size]
                if isinstance(outcome, Exception):  # the first, as one process would have met it
                    raise outcome
                yield outcome

    def serve(self) -> int:
        while True:
            self._wait_for_all()
            if isinstance(task := self.comm.recv(source=0), int):
                return task
            outcomes = _attempts(*task)
            self._wait_for_all()
            self.comm.send(outcomes, 0)

    def dismiss(self, exit_status: int) -> None:
        self._wait_for_all()
        for number in range(1, self.comm.size):
            self.comm.send(exit_status, number)

    def _wait_for_all(self) -> None:
        # MPI's own waits spin, and would slow the first process down where cores are shared.
        wait_asleep(self.comm.Ibarrier())


@contextlib.contextmanager
def _ending_the_job_on_failure() -> Iterator[None]:
    """Guards an exchange, in the middle of which the other processes would wait for ever."""
    try:
        yield
    except BaseException as error:
        say(f"process {current_launch().rank} of the analysis stopped with {error!r}")
        abort_job(1)
        raise


def _attempts(function: Callable[..., object], rows: list[tuple[Any, ...]]) -> list[object]:
    """Returns the function's results, up to and with its first exception."""
    outcomes = []
    try:
        for row in rows:
            outcomes.append(function(*row))
    except Exception as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        outcomes.append(error)
    return outcomes
