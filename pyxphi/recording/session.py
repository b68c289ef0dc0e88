"""One recording, from claiming its folder to writing its log."""

import os
import socket
import time
from dataclasses import replace
from pathlib import Path

from pyxphi.log.journal import Journal
from pyxphi.log.tables.clock import CLOCK_OFFSETS
from pyxphi.log.tables.regions import EVENTS, PAUSES, WORK
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder, claims, pmpi, provenance
from pyxphi.recording.clock_exchange import ClockExchange, clock_domain, wall_minus_monotonic_ns
from pyxphi.recording.cost import measure_costs
from pyxphi.recording.finishing import write_log
from pyxphi.recording.instruments import MODULES, MODULES_IN_STEP, Context, Instruments, surviving
from pyxphi.recording.options import Options
from pyxphi.recording.placement import launch_mismatch, open_journal, place
from pyxphi.recording.registry import Registry
from pyxphi.recording.world import World, running_mpi

_EVENTS_RING_BYTES = 3 << 20

_current: "Session | None" = None


def current_session() -> "Session | None":
    return _current


def current_context() -> Context | None:
    return _current.context if _current else None


class Session:
    """A rank with nowhere to write has no `context`, but still answers the other ranks."""

    def __init__(self, options: Options, *, in_program: bool) -> None:
        global _current
        with pmpi.own_messages():
            self._placement = place(options, in_program=in_program)
        self._options = replace(options, mpi_tracing=False) if self._placement.is_alone else options
        self._world = self._placement.world
        self._clocks: ClockExchange | None = None
        self._instruments = Instruments()
        self._pause_depth = 0
        self.context: Context | None = None
        self.folder: Path | None = None
        if journal := open_journal(self._placement, options):
            self.folder = journal.path.parent
            self.context = self._open_context(journal)
        _current = self
        try:
            self._begin()
        except BaseException as error:  # such as Ctrl-C in the idle window
            self.finish(type(error).__name__)
            raise

    @property
    def size(self) -> int:
        return self._placement.size

    def finish(self, failure: str | None = None) -> None:
        """Collective, unless there is a `failure`: then this rank waits for no other."""
        global _current
        if _current is not self:  # in a forked child
            return
        _recorder.set_paused(True)
        self._describe("/", end_ns=time.monotonic_ns(), **({"failure": failure} if failure else {}))
        pmpi.set_hooks(None, None)
        may_wait = False
        try:
            may_wait = self._meet_other_ranks(is_well=failure is None)
            if failure is None:
                self._idle("after", self._options.idle_after_s)
        finally:
            if self.context:
                self.context.failing = not may_wait
                self._instruments.tell("stop")
            _recorder.stop()
            _current = None
            if self.context:
                self._write_log(self.context.journal)
        if may_wait and self._world and running_mpi():
            self._wait_for_all_ranks()  # whose logs the program may read next
            with pmpi.own_messages():
                self._world.free()

    def note_exit(self, failure: str) -> None:
        """For a program that exits with an error in its own, orderly way."""
        if _current is self:
            self._describe("/", failure=failure)

    def change_pause_depth(self, change: int) -> None:
        was_paused = self._pause_depth > 0
        self._pause_depth = max(self._pause_depth + change, 0)
        is_paused = self._pause_depth > 0
        if self.context and is_paused != was_paused:
            _recorder.set_paused(is_paused)
            self.context.journal.open_table(PAUSES).append(_recorder.ticks(), is_paused)
            self._instruments.tell("pause" if is_paused else "resume")

    def leave_to_parent(self) -> None:
        """In a forked child, whose copy of the recording belongs to the parent."""
        global _current
        _current = None
        if self.context:
            self._instruments.tell("after_fork")
            self.context.journal.release()

    def _open_context(self, journal: Journal) -> Context:
        rank, size, token = self._placement.rank, self._placement.size, self._placement.job_token
        node = socket.gethostname()
        journal.describe("/", rank=rank, size=size, node=node, run_id=token)
        journal.describe(
            "clock",
            domain=clock_domain(),
            wall_minus_monotonic_ns=wall_minus_monotonic_ns(),
            source="cycle counter" if journal.uses_cycle_counter else "clock_gettime",
        )
        with surviving("describing the run"):
            journal.describe("/", **provenance.at_start(self._options))
            journal.describe("/", **measure_costs(journal.uses_cycle_counter, self._options))
        events, work = journal.open_table(EVENTS, _EVENTS_RING_BYTES), journal.open_table(WORK)
        with journal.frames() as frames:
            _recorder.start(events.address, work.address, frames, Registry(journal))
        return Context(journal, self._options, rank, size, node, token)

    def _begin(self) -> None:
        self._start_instruments()
        if running_mpi():
            self._join_mpi()
        if not self._placement.is_alone:
            pmpi.set_hooks(self._join_mpi, self._leave_mpi)
        self._idle("before", self._options.idle_before_s)
        self._describe("/", begin_ns=time.monotonic_ns())

    def _start_instruments(self) -> None:
        """Rank 0 goes first if it can, so that its log is the one with its node's power."""
        if self.context:
            self._instruments.start(MODULES_IN_STEP, self.context)
        if self._placement.rank != 0:
            self._wait_for_all_ranks()
        if self.context:
            self._instruments.start(MODULES, self.context)
        if self._placement.rank == 0:
            self._wait_for_all_ranks()

    def _wait_for_all_ranks(self) -> None:
        if self._world:
            with surviving("waiting for the other ranks"), pmpi.own_messages():
                self._world.all_agree()

    def _join_mpi(self) -> None:
        mpi = running_mpi()
        self._describe("/", mpi_library=provenance.mpi_library(mpi), mpi_rank=mpi.COMM_WORLD.rank)
        if self._placement.is_alone:
            return
        if mpi.COMM_WORLD.size != self.size:
            self._report_launch_problem(mpi.COMM_WORLD.size)
        elif self._options.clock_exchange:
            with surviving("the clock exchange"), pmpi.own_messages():
                self._world = self._world or World(mpi)
                self._clocks = ClockExchange(self._world)
                self._measure_clock(self._clocks)

    def _report_launch_problem(self, world_size: int) -> None:
        problem = launch_mismatch() or (
            f"MPI has {world_size} ranks, but the launcher's variables gave {self.size}; start "
            "the recording with pyxphi.record() after MPI has started"
        )
        self._describe("/", launch_problem=problem)
        if self._placement.rank == 0:
            warn_once("launcher", problem)

    def _leave_mpi(self) -> None:
        """The program ends MPI before the recording ends."""
        self._meet_other_ranks(is_well=True, stays_in_mpi=False)
        self._world = None

    def _meet_other_ranks(self, is_well: bool, stays_in_mpi: bool = True) -> bool:
        """Whether waiting for them later is safe: none has failed or sits in MPI_Finalize."""
        if self._world is None or not running_mpi():
            return is_well
        with surviving("the clock exchange"), pmpi.own_messages():
            if not self._world.all_agree(is_well, wait=is_well):
                return False
            if self._clocks:
                self._measure_clock(self._clocks)
                self._clocks.free()
            return self._world.all_agree(stays_in_mpi)
        return False

    def _measure_clock(self, clocks: ClockExchange) -> None:
        offset = clocks.measure()
        if self.context:
            self.context.journal.open_table(CLOCK_OFFSETS, ring_bytes=0).append(*offset)

    def _idle(self, which: str, duration_s: float) -> None:
        if duration_s:
            start_ns = time.monotonic_ns()
            time.sleep(duration_s)
            span = {f"{which}_start_ns": start_ns, f"{which}_end_ns": time.monotonic_ns()}
            self._describe("idle", **span)

    def _describe(self, name: str, **attributes: object) -> None:
        if self.context:
            self.context.journal.describe(name, **attributes)

    def _write_log(self, journal: Journal) -> None:
        folder = journal.path.parent
        with surviving("closing the journal"):
            journal.describe("/", package_versions=provenance.loaded_package_versions())
            journal.close()
            journal.release()
        claims.release(folder, self._placement.job_token, self._placement.rank, self.size)
        write_log(folder, self._placement.rank)


def _after_fork_in_child() -> None:
    if _current is not None:
        _current.leave_to_parent()


os.register_at_fork(after_in_child=_after_fork_in_child)
