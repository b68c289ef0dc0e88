"""The instrument that writes the shim's rows to the log."""

from pathlib import Path

from pyxphi.log.journal import Journal
from pyxphi.log.tables.mpi import (
    MPI_CALLS,
    MPI_COMMUNICATORS,
    MPI_GROUP,
    MPI_PAUSES,
    MPI_THREADS,
    OWN_FUNCTION,
    Action,
)
from pyxphi.notices import warn_once
from pyxphi.recording import _pmpi, pmpi
from pyxphi.recording.instruments import Context

_CALLS_RING_BYTES = 3 << 20
_SMALL_RING_BYTES = 16 << 10
# Open MPI's Fortran bindings, and MPICH's for Fortran 2008, call PMPI directly.
_FORTRAN_BINDINGS = (b"/libmpi_mpifh", b"/libmpifort", b"/libmpichfort")


class MpiTracing:
    def __init__(self, journal: Journal, warns: bool) -> None:
        self._journal = journal
        self._warns = warns
        self._is_tracing = not self._report_failure()
        if not self._is_tracing:
            return
        journal.describe(
            MPI_GROUP,
            functions=[*_pmpi.function_names(), OWN_FUNCTION],
            actions=[action.name.lower() for action in Action],
        )
        _pmpi.start(
            journal.open_table(MPI_CALLS, _CALLS_RING_BYTES).address,
            journal.open_table(MPI_COMMUNICATORS, _SMALL_RING_BYTES).address,
            journal.open_table(MPI_THREADS, _SMALL_RING_BYTES).address,
        )

    def pause(self) -> None:
        _pmpi.pause()

    def resume(self) -> None:
        start_ticks, end_ticks, calls, ticks_in_calls = _pmpi.resume()
        if calls:
            share = min(ticks_in_calls / max(end_ticks - start_ticks, 1), 1.0)
            pauses = self._journal.open_table(MPI_PAUSES, _SMALL_RING_BYTES)
            pauses.append(start_ticks, end_ticks, calls, share)

    def stop(self) -> None:
        self.resume()
        _pmpi.stop()
        if import_began_ns := pmpi.import_began_ns():
            self._journal.describe(MPI_GROUP, import_began_ns=import_began_ns)
        if self._is_tracing and not self._report_failure() and _has_fortran_bindings():
            self._journal.describe(MPI_GROUP, has_fortran_bindings=True)

    def after_fork(self) -> None:
        _pmpi.stop()

    def _report_failure(self) -> bool:
        reason = pmpi.status()
        if reason:
            self._journal.describe(MPI_GROUP, unavailable=reason)
            if self._warns:
                warn_once("mpi tracing", f"MPI calls are not recorded: {reason}")
        return reason is not None


def start(context: Context) -> MpiTracing | None:
    if not context.options.mpi_tracing:
        context.journal.describe(
            MPI_GROUP, unavailable="MPI tracing was switched off; record with --mpi-tracing"
        )
        return None
    pmpi.load()
    return MpiTracing(context.journal, warns=context.rank == 0)


def _has_fortran_bindings() -> bool:
    try:
        mappings = Path("/proc/self/maps").read_bytes()
    except OSError:
        return False
    return any(name in mappings for name in _FORTRAN_BINDINGS)
