"""A sweep's folder: its plan and its executions. docs/sweep.md describes the format."""

import contextlib
import shutil
import socket
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from pyxphi.errors import InputError
from pyxphi.experiment.plan.definition import Plan
from pyxphi.experiment.records import Execution, Timing
from pyxphi.experiment.storage import (
    read_json,
    read_record,
    reading,
    record_of,
    try_lock,
    write_json,
)
from pyxphi.version import VERSION

FORMAT_VERSION = 1
_HEADER_FILE = "sweep.json"
_LOCK_FILE = "sweep.lock"
_RESULT_FILE = "result.json"
# These change which executions run and how they are judged, but no measurement.
_MAY_CHANGE = {
    "launcher",
    "objective",
    "budget",
    "max_slowdown_percent",
    "timing.timeout_s",
    "timing.expected_run_s",
}


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.trial_folder = self.path / "frequency-trial"  # of any knob; the name is the format's
        self._executions = self.path / "executions"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self._refuse_foreign_content()
        with contextlib.ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context((self.path / _LOCK_FILE).open("a"))
            except OSError as error:
                raise InputError(
                    f"cannot use the folder {self.path}: {error.strerror}; give another -o"
                ) from None
            if not try_lock(lock):
                raise InputError(f"another sweep is running in {self.path}; give another -o")
            yield

    def _refuse_foreign_content(self) -> None:
        if self.path.is_dir() and not (self.path / _HEADER_FILE).exists():
            for pattern in ("rank-*", "executions*", "results.*", self.trial_folder.name):
                for path in self.path.glob(pattern):
                    raise InputError(f"{self.path} holds {path.name} but no sweep; give another -o")

    def continued(self, plan: Plan, search: str | None) -> tuple[Plan, str]:
        """Returns the plan with its system named, and the search; by default the last start's."""
        system, last_search = socket.gethostname(), "grid"
        if self.execution_folders():
            old, last_search = self.stored()
            system = old.system or system
            self._refuse_changes(old, replace(plan, system=plan.system or system))
        return replace(plan, system=plan.system or system), search or last_search

    def store(self, plan: Plan, search: str) -> None:
        header = {"format_version": FORMAT_VERSION, "pyxphi_version": VERSION, "search": search}
        write_json(self.path / _HEADER_FILE, header | {"plan": asdict(plan)})

    def stored(self) -> tuple[Plan, str]:
        path = self.path / _HEADER_FILE
        if not path.exists():
            raise InputError(f"{self.path} holds no sweep; name the folder that a sweep wrote")
        with reading(path, "start again in a new folder"):
            header = read_json(path)
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {header['format_version']}, and this pyxphi reads up to "
                    f"{FORMAT_VERSION}; upgrade pyxphi"
                )
            timing = record_of(Timing, header["plan"]["timing"])
            return record_of(Plan, header["plan"] | {"timing": timing}), header["search"]

    def execution_folders(self) -> list[Path]:
        folders = [path for path in self._executions.glob("*") if path.name.isdecimal()]
        return sorted(folders, key=lambda path: int(path.name))

    def execution_folder(self, number: int) -> Path:
        return self._executions / f"{number:05d}"

    def new_execution_folder(self, number: int) -> Path:
        folder = self.execution_folder(number)
        folder.mkdir(parents=True)
        return folder

    def unfinished_folders(self) -> list[Path]:
        return [path for path in self.execution_folders() if not (path / _RESULT_FILE).exists()]

    def executions(self) -> list[Execution]:
        paths = (folder / _RESULT_FILE for folder in self.execution_folders())
        return [
            read_record(Execution, path, f"remove {path.parent} to run that execution again")
            for path in paths
            if path.exists()
        ]

    def add(self, execution: Execution, folder: Path) -> None:
        write_json(folder / _RESULT_FILE, asdict(execution))

    def set_aside(self, folder: Path) -> None:
        """Keeps what an execution left, but no longer counts it."""
        target = self.path / "set-aside"
        target.mkdir(exist_ok=True)
        earlier = len(list(target.glob(f"{folder.name}-*")))
        shutil.move(folder, target / f"{folder.name}-{earlier + 1}")

    def _refuse_changes(self, old: Plan, new: Plan) -> None:
        before, after = _flat(old), _flat(new)
        for name in sorted((before.keys() | after.keys()) - _MAY_CHANGE):
            was, now = (plan.get(name, "absent") for plan in (before, after))
            if was != now and not (name == "region" and self._region_was_never_found()):
                raise InputError(
                    f"the plan has changed since the sweep in {self.path} began: {name} was {was} "
                    f"and is now {now}; change it back to resume, or give a new -o"
                )

    def _region_was_never_found(self) -> bool:
        return not any(each.succeeded for each in self.executions())


def _flat(plan: Plan) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in asdict(plan).items():
        if isinstance(value, dict):
            for inner, item in value.items():
                is_knob = name == "space" and inner in plan.controls
                flat[f"{'controls' if is_knob else name}.{inner}"] = repr(item)
        elif value is not None:
            flat[name] = repr(value)
    return flat
