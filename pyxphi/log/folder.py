"""The names inside a run's folder."""

import os
import re
from pathlib import Path

from pyxphi.errors import LogError

_RANK_ENTRY = re.compile(r"rank-([0-9]{5,})\.(h5|journal)")


def log_path(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank:05d}.h5"


def journal_path(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank:05d}.journal"


def ranks_in(folder: Path) -> list[int]:
    """The ranks that have a log or a journal there."""
    matches = (_RANK_ENTRY.fullmatch(name) for name in os.listdir(folder))
    return sorted({int(match[1]) for match in matches if match})


def present_ranks(folder: Path) -> list[int]:
    """For a folder that the user says holds a run."""
    try:
        present = ranks_in(folder)
    except OSError as error:
        raise LogError(f"cannot read the run folder {folder}: {error.strerror}") from None
    if not present:
        raise LogError(f"{folder} holds no run: name the folder that has rank-00000.h5 in it")
    return present
