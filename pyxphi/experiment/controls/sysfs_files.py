"""Reads and writes the kernel's files of one setting each."""

from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.sensors.sysfs import text_of

_CPUFREQ_REMEDY = "ask an administrator for write access to it, or run through Slurm"


def read_numbers(path: Path) -> list[int]:
    return [int(word) for word in text_of(path).split() if word.isdecimal()]


def read_number(path: Path) -> int:
    """Returns a file's number, or 0 if it has none."""
    return next(iter(read_numbers(path)), 0)


def read_khz(path: Path) -> int:
    if not (khz := read_number(path)):
        raise UnavailableError(
            f"cannot read a frequency from {path}", "use a machine whose kernel controls it"
        )
    return khz


def write(path: Path, content: str, remedy: str = _CPUFREQ_REMEDY) -> None:
    """Writes a setting if it differs, so a refused change can be undone without write access."""
    if text_of(path) == content:
        return
    try:
        path.write_text(content + "\n")
    except OSError as error:
        reason = f"cannot write {content} to {path}: {error.strerror}"
        raise UnavailableError(reason, remedy) from None
