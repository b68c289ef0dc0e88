"""The processes that have started this one, as far as /proc shows them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The fields of /proc/PID/stat, counted from the one after the command's name.
_PARENT, _TERMINAL, _START_TICKS = 1, 4, 19


class Process(NamedTuple):
    """What cannot be read of a process, such as root's environment, is empty."""

    process_id: int

    @property
    def words(self) -> list[str]:
        return self._text("cmdline").split("\0")

    @property
    def variables(self) -> dict[str, str]:
        return dict(entry.partition("=")[::2] for entry in self._text("environ").split("\0"))

    @property
    def parent_id(self) -> int:
        return self._status(_PARENT) or 0

    @property
    def has_terminal(self) -> bool | None:
        """None if the process cannot be seen."""
        terminal = self._status(_TERMINAL)
        return None if terminal is None else terminal != 0

    @property
    def identity(self) -> str:
        """A text that no other process has had, on any machine."""
        return f"{boot_id()} {self.process_id} {self._status(_START_TICKS)}"

    def _status(self, field: int) -> int | None:
        fields = self._text("stat").rpartition(")")[2].split()
        return int(fields[field]) if fields else None

    def _text(self, name: str) -> str:
        return _read(f"/proc/{self.process_id}/{name}")


def ancestors() -> Iterator[Process]:
    """Yields the parent first."""
    process = Process(os.getppid())
    while process.process_id:
        yield process
        process = Process(process.parent_id)


def boot_id() -> str:
    """Returns the running kernel's random name, which all containers on a machine share."""
    return _read("/proc/sys/kernel/random/boot_id").strip()


def _read(path: str) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(Path(path).read_bytes())
    return ""
