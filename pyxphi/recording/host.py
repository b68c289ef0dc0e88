"""The recording of a rank, from claiming its folder to writing its log."""

import socket
import time
from dataclasses import replace

from pyxphi import _process
from pyxphi.import_guard import standard_library_first
from pyxphi.log.journal import DISK_WARNING, HostJournal
from pyxphi.log.tables.clock import CLOCK_OFFSETS
from pyxphi.notices import note_as_warned
from pyxphi.recording import _recorder, provenance
from pyxphi.recording.context import Context, Role, surviving
from pyxphi.recording.cost import measure_costs
from pyxphi.recording.finishing import write_log
from pyxphi.recording.instruments import children, resources
from pyxphi.recording.job import pmpi
from pyxphi.recording.job.clocks import clock_domain, wall_minus_monotonic_ns
from pyxphi.recording.job.placement import place, say_where_it_went, tidy_up
from pyxphi.recording.job.storage import open_journal
from pyxphi.recording.options import Options
from pyxphi.recording.progress import reporting_progress, say_where_the_run_is
from pyxphi.recording.session import Session, current_session


class Host(Session):
    """Its `role` says whether this process is the program, or the parent of a command.

    A rank with nowhere to write still answers the other ranks.
    """

    def __init__(self, options: Options, role: Role, *, is_block: bool = False) -> None:
        with pmpi.own_messages():
            self._placement = place(options, in_program=is_block)
        self.options = replace(options, mpi_tracing=False) if self._placement.is_alone else options
        if inherited := current_session():  # this process is a guest, and now leaves
            inherited.end()
        preloading = children.preloading_variables() if options.preload else {}
        self._variables = children.SetVariables(self._placement.variables(options) | preloading)
        _process.pin_standard_error(True)
        with standard_library_first():
            self._journal = open_journal(self._placement, options)
            context = self._open_context(self._journal, role) if self._journal else None
        self._mpi_size, self._is_block = 0, is_block
        folder = self._journal.path.parent if self._journal else None
        super().__init__(context, folder, is_worker=False)
        try:
            self._begin()
        except BaseException as error:  # such as Ctrl-C in the idle window
            self.finish(type(error).__name__)
            raise

    @property
    def has_other_ranks(self) -> bool:
        return self._placement.launch.is_parallel or self._known_size() > 1

    def finish(
        self,
        failure: str | None = None,
        *,
        was_killed: bool = False,
        is_before_exec: bool = False,
        ends_job: bool = False,
    ) -> None:
        """Ends the recording. It is collective, unless there is a `failure` or an exec follows."""
        waits = failure is None and not is_before_exec
        program_goes_on = self._is_block or is_before_exec  # An exec may fail.
        if current_session() is not self:  # in a forked child
            return
        _recorder.set_paused(True, False)
        self.describe("/", end_ns=time.monotonic_ns(), **({"failure": failure} if failure else {}))
        self._instruments.tell("program_ends")
        may_wait = False
        try:
            may_wait = pmpi.leave(is_well=waits)
            if waits:
                self._idle("after", self.options.idle_after_s)
        finally:
            with standard_library_first():
                if self.context:
                    self.context.failing = not may_wait
                self.end()
                self._variables.restore()
                if self._journal:
                    with reporting_progress(self._journal.folder, self._journal.file.rank):
                        self._close(self._journal, is_complete=not was_killed)
                        folder, rank = self._journal.path.parent, self._journal.rank
                        write_log(folder, rank, program_goes_on=program_goes_on)
            # A rank that ends the job may do so before rank 0 can speak.
            if self._journal and not self._is_block and (self._journal.rank == 0 or ends_job):
                say_where_the_run_is(self._journal.path.parent)
            _process.pin_standard_error(False)
        if may_wait:
            pmpi.part()  # the program may read the other ranks' logs next

    def describe(self, name: str, **attributes: object) -> None:
        if self._journal and current_session() is self:
            self._journal.describe(name, **attributes)

    def _open_context(self, journal: HostJournal, role: Role) -> Context:
        placement = self._placement
        rank, size, token = placement.rank, placement.size, placement.job_token
        placement.leave_word_in(journal)
        node, uses_cycle_counter = socket.gethostname(), journal.file.ticks_are_cycles
        journal.describe("/", rank=rank, size=size or rank + 1, node=node, run_id=token)
        journal.describe("/", launcher=placement.launch.identified()[0])
        journal.describe(
            "clock",
            domain=clock_domain(),
            wall_minus_monotonic_ns=wall_minus_monotonic_ns(),
            source="cycle counter" if uses_cycle_counter else "clock_gettime",
        )
        with surviving("describing the run"):
            journal.describe("/", **provenance.at_start(self.options))
            if role == "program":
                journal.describe("/", **measure_costs(uses_cycle_counter, self.options))
        journal.open_table(CLOCK_OFFSETS, ring_bytes=0)
        journal.enter()
        if role == "program":
            _recorder.take_first_lane()
        else:
            journal.name_first_lane("main")
        return Context(journal, self.options, role, rank, size or rank + 2, node, token)

    def _begin(self) -> None:
        with standard_library_first():
            self._start_instruments()
        world = self._placement.world
        if not self._placement.is_alone:
            pmpi.join_running_mpi(is_collective=world is not None)
        self._idle("before", self.options.idle_before_s)
        self._instruments.start(resources=resources.start)
        self.describe("/", begin_ns=time.monotonic_ns())
        if self._journal:
            self._journal.file.flush_notes()

    def _start_instruments(self) -> None:
        """Rank 0 goes first if it can, so that its log is the one with its node's power."""
        # A program that imports pyxphi and records nothing needs none of these.
        from pyxphi.recording.instruments import (
            ceilings,
            counting,
            functions,
            mpi_tracing,
            nvidia,
            power,
            sampling,
        )
        from pyxphi.recording.offload import log as offload

        self._instruments.start(ceilings=ceilings.start)  # this needs a node's ranks all at once
        if self._placement.rank != 0:
            self._wait_for_all_ranks()
        self._instruments.start(
            power=power.start,
            sampling=sampling.start,
            counting=counting.start,
            mpi_tracing=mpi_tracing.start,
            offload=offload.start,
            tracing_cuda=nvidia.start,
            following_children=children.start,
            functions=functions.start,
        )
        if self._placement.rank == 0:
            self._wait_for_all_ranks()

    def _wait_for_all_ranks(self) -> None:
        if self._placement.world:
            with surviving("waiting for the other ranks"), pmpi.own_messages():
                self._placement.world.meet_and_free()

    def _idle(self, which: str, duration_s: float) -> None:
        if duration_s:
            start_ns = time.monotonic_ns()
            time.sleep(duration_s)
            span = {f"{which}_start_ns": start_ns, f"{which}_end_ns": time.monotonic_ns()}
            self.describe("idle", **span)

    def _known_size(self) -> int:
        """Returns MPI's size once that has started, else the launcher's, else 0."""
        if self._journal and self._journal.file.is_open:
            self._mpi_size = self._journal.number("MPI size")
        return self._mpi_size or self._placement.size or 0

    def _close(self, journal: HostJournal, is_complete: bool) -> None:
        first_folder, size = journal.path.parent, self._known_size()
        with surviving("closing the journal"):
            journal.describe("/", package_versions=provenance.loaded_package_versions())
            say_where_it_went(self._placement, journal)
            if not journal.close(is_complete):
                note_as_warned(DISK_WARNING)
        self.folder = journal.path.parent
        tidy_up(self._placement, first_folder, journal, size)
