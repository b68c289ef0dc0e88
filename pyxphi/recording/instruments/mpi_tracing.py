"""The instrument that gives the PMPI layer its tables, in whichever process that starts MPI."""

from pyxphi.log.tables.mpi import (
    MPI_CALLS,
    MPI_COMMUNICATORS,
    MPI_GROUP,
    MPI_OPEN_CALLS,
    MPI_PAUSES,
    MPI_THREADS,
    OWN_FUNCTION,
    Action,
    Pcontrol,
)
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.context import Context
from pyxphi.recording.job import _pmpi, pmpi

_CALLS_RING_BYTES = 3 << 20
_SMALL_RING_BYTES = 16 << 10


class MpiPauses:
    """Writes how much of each pause the layer has spent in calls that it did not record."""

    def __init__(self, context: Context) -> None:
        self._journal = context.journal
        self._start_ticks = 0

    def pause(self) -> None:
        self._start_ticks = _recorder.ticks()
        _pmpi.flush()

    def resume(self) -> None:
        end_ticks = _recorder.ticks()
        calls, ticks_in_calls = self._take("paused MPI calls"), self._take("paused MPI ticks")
        if calls:
            share = min(ticks_in_calls / max(end_ticks - self._start_ticks, 1), 1.0)
            pauses = self._journal.open_table(MPI_PAUSES, _SMALL_RING_BYTES)
            pauses.append(self._start_ticks, end_ticks, calls, share)

    def stop(self) -> None:
        self.resume()
        _pmpi.flush()
        if pmpi.state.import_began_ns:
            self._journal.describe(MPI_GROUP, import_began_ns=pmpi.state.import_began_ns)

    def _take(self, number: str) -> int:
        return self._journal.add_to_number(number, -self._journal.number(number))


def start(context: Context) -> MpiPauses | None:
    journal = context.journal
    journal.add_to_number("pcontrol", Pcontrol[context.options.pcontrol.upper()])
    if not context.options.mpi_tracing:
        journal.describe(
            MPI_GROUP, unavailable="MPI tracing was switched off; record with --mpi-tracing"
        )
        return None
    if context.role == "program" and (reason := pmpi.status()):
        journal.describe(MPI_GROUP, unavailable=reason)
        if context.rank == 0:
            warn_once("mpi tracing", f"MPI calls are not recorded: {reason}")
        return None
    journal.describe(
        MPI_GROUP,
        functions=[*_pmpi.function_names(), OWN_FUNCTION],
        actions=[action.name.lower() for action in Action],
        **({"has_fortran_bindings": True} if pmpi.state.missed_fortran_bindings else {}),
    )
    journal.open_table(MPI_COMMUNICATORS, _SMALL_RING_BYTES)
    journal.open_table(MPI_THREADS, _SMALL_RING_BYTES)
    journal.open_table(MPI_OPEN_CALLS, _SMALL_RING_BYTES)
    journal.open_table(MPI_CALLS, _CALLS_RING_BYTES)
    return MpiPauses(context)
