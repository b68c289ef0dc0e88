"""Files that must survive a kill, and locks that a kill releases."""

import contextlib
import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from pyxphi.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record", bound="DataclassInstance")

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # Open MPI gives its ranks a terminal


def write_json(path: Path, content: Any) -> None:
    """Writes atomically: a reader finds the whole file or none, even after a power cut."""
    partial = path.with_name(path.name + ".partial")
    with partial.open("w") as file:
        json.dump(content, file, indent=1, allow_nan=False)
        file.write("\n")
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_record(kind: type[_Record], path: Path, remedy: str) -> _Record:
    with reading(path, remedy):
        return record_of(kind, read_json(path))


def record_of(kind: type[_Record], content: dict[str, Any]) -> _Record:
    """Builds a dataclass from JSON. It ignores unknown keys, which a later release may add."""
    names = {field.name for field in fields(kind)}
    return kind(**{name: value for name, value in content.items() if name in names})


@contextlib.contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}); {remedy}") from None


def last_lines(path: Path, count: int = 20) -> list[str]:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8192))
            text = file.read().decode(errors="replace")
    except OSError:
        return []
    lines = _COLOUR_CODE.sub("", text).splitlines()
    return [line for line in lines if line.strip()][-count:]


def try_lock(file: IO[Any], timeout_s: float = 0) -> bool:
    """Locks a file until it is closed. Returns False if another process holds the lock."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        except OSError:
            return True  # some cluster file systems are mounted without locks
        else:
            return True
