"""The Python side of a process that another has brought into its recording.

libxphi records such a process's regions, samples, counters and MPI calls by itself. This adds what
needs Python: offloads, metadata, pauses and `--functions`.
"""

import atexit
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from pyxphi import _process
from pyxphi.log.journal import inherited_journal
from pyxphi.notices import warn_once
from pyxphi.recording.context import Context, surviving
from pyxphi.recording.instruments import functions, mpi_tracing
from pyxphi.recording.instruments.children import GUEST_VARIABLE
from pyxphi.recording.offload import log as offload
from pyxphi.recording.options import resolve_options
from pyxphi.recording.session import Session, current_session
from pyxphi.sensors import custom
from pyxphi.sensors.sensor import Sensor

_exit_at_once = os._exit


class Guest(Session):
    """With a `command_folder` it is a part of the command that is being recorded there."""

    def __init__(self, context: Context, command_folder: Path | None) -> None:
        super().__init__(context, command_folder, is_worker=command_folder is None)
        if command_folder:
            self._instruments.start(mpi_tracing=mpi_tracing.MpiPauses)
            custom.listeners.append(self._refuse_sensor)
        self._instruments.start(offload=offload.start, functions=functions.start)
        os._exit = _leave_and_exit

    def end(self) -> None:
        super().end()
        _process.guest_leaves()
        if self._refuse_sensor in custom.listeners:
            custom.listeners.remove(self._refuse_sensor)

    def _refuse_sensor(self, sensor: Sensor) -> None:
        if self.context and self is current_session():
            problem = (
                f"the sensor {sensor.description.name} is not read, since a command's parent reads "
                "the sensors; name the script itself, as in `pyxphi record script.py`"
            )
            self.context.note_problem(problem)
            warn_once("sensor in a command", problem)


def join_inherited_recording() -> None:
    """Called once, when pyxphi is imported."""
    os.register_at_fork(after_in_child=_after_fork_in_child)
    atexit.register(_leave, may_wait=True)
    if journal := inherited_journal():
        with surviving("joining the parent's recording"):
            given = json.loads(os.environ[GUEST_VARIABLE])
            options = resolve_options(given["options"], environment={})
            context = Context(journal, options, "guest", given["rank"], given["size"])
            Guest(context, given["command_folder"] and Path(given["command_folder"]))


def _after_fork_in_child() -> None:
    parents = current_session()
    if parents is None:
        return
    parents.leave_to_parent()
    if parents.context and (journal := inherited_journal()):
        Guest(replace(parents.context, journal=journal, role="guest"), None)


def _leave(may_wait: bool) -> None:
    session = current_session()
    if isinstance(session, Guest) and session.context:
        session.context.failing = not may_wait
        session.stop_instruments()


def _leave_and_exit(status: int) -> NoReturn:
    """Stands in for `os._exit`, by which the workers of `multiprocessing` end."""
    _leave(may_wait=False)
    _process.guest_leaves()
    _exit_at_once(status)
