"""Files that must survive a kill, and locks that a kill releases."""

import fcntl
import json
import os
import re
import time
from pathlib import Path
from typing import IO, Any

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # Open MPI gives its ranks a terminal


def write_json(path: Path, content: Any) -> None:
    """A reader finds the whole file or none, even after a power cut."""
    partial = path.with_name(path.name + ".partial")
    with partial.open("w") as file:
        json.dump(content, file, indent=1, allow_nan=False)
        file.write("\n")
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def last_lines(path: Path, count: int = 20) -> list[str]:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8192))
            text = file.read().decode(errors="replace")
    except OSError:
        return []
    lines = _COLOUR_CODE.sub("", text).splitlines()
    return [line for line in lines if line.strip()][-count:]


def try_lock(file: IO[Any], patience_s: float = 0) -> bool:
    """False if another process holds the lock. Closing the file releases it."""
    deadline = time.monotonic() + patience_s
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
