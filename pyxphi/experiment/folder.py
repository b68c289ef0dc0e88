"""A sweep's folder: its plan and its executions. docs/sweep.md describes the format."""

import contextlib
import shutil
import socket
from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from pyxphi.errors import InputError
from pyxphi.experiment.execution import Execution
from pyxphi.experiment.files import read_json, try_lock, write_json
from pyxphi.experiment.plan import Plan, Timing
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

_Record = TypeVar("_Record", Plan, Timing, Execution)


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.trial_folder = self.path / "frequency-trial"
        self._executions = self.path / "executions"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.refuse_foreign_content()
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

    def refuse_foreign_content(self) -> None:
        if self.path.is_dir() and not (self.path / _HEADER_FILE).exists():
            for pattern in ("rank-*", "executions*", "results.*", self.trial_folder.name):
                for path in self.path.glob(pattern):
                    raise InputError(f"{self.path} holds {path.name} but no sweep; give another -o")

    def continued(self, plan: Plan, search: str | None) -> tuple[Plan, str]:
        """The plan with its system named, and the search; by default those of the last start."""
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
        with _reading(path, "start again in a new folder"):
            header = read_json(path)
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {header['format_version']}, and this pyxphi reads up to "
                    f"{FORMAT_VERSION}; upgrade pyxphi"
                )
            timing = _build(Timing, header["plan"]["timing"])
            return _build(Plan, header["plan"] | {"timing": timing}), header["search"]

    def execution_folders(self) -> list[Path]:
        folders = [path for path in self._executions.glob("*") if path.name.isdecimal()]
        return sorted(folders, key=lambda path: int(path.name))

    def new_execution_folder(self, number: int) -> Path:
        folder = self._executions / f"{number:05d}"
        folder.mkdir(parents=True)
        return folder

    def unfinished_folders(self) -> list[Path]:
        return [path for path in self.execution_folders() if not (path / _RESULT_FILE).exists()]

    def executions(self) -> list[Execution]:
        found = []
        for folder in self.execution_folders():
            if (path := folder / _RESULT_FILE).exists():
                with _reading(path, f"remove {folder} to run that execution again"):
                    found.append(_build(Execution, read_json(path)))
        return found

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
            if was != now:
                raise InputError(
                    f"the plan has changed since the sweep in {self.path} began: {name} was {was} "
                    f"and is now {now}; change it back to resume, or give a new -o"
                )


def _flat(plan: Plan) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in asdict(plan).items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": repr(item) for inner, item in value.items()}
        elif value is not None:
            flat[name] = repr(value)
    return flat


def _build(kind: type[_Record], content: dict[str, Any]) -> _Record:
    """A later release may add keys without raising the format's version."""
    return kind(
        **{field.name: content[field.name] for field in fields(kind) if field.name in content}
    )


@contextlib.contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}); {remedy}") from None
