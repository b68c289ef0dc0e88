"""The names inside a run's folder."""

import contextlib
import os
import re
from pathlib import Path

from pyxphi.errors import LogError

# A process that found the folder in use, and that may be of the same job, has a folder inside it.
SIDE_PREFIX = "beside-"
_RANK_ENTRY = re.compile(r"rank-([0-9]{5,})\.(h5|journal)")


def log_path(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank:05d}.h5"


def partial_path(log: Path) -> Path:
    """Returns where a log is written, until it is whole."""
    return log.with_name(f".{log.name}.partial")


def journal_path(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank:05d}.journal"


def has_rank(folder: Path, rank: int) -> bool:
    return log_path(folder, rank).exists() or journal_path(folder, rank).exists()


def side_runs(folder: Path) -> list[Path]:
    return sorted({log.parent for log in folder.glob(f"{SIDE_PREFIX}*/rank-*.h5")})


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
        raise LogError(f"{folder} holds no run: {_where_to_look(folder)}")
    return present


def runs_under(folder: Path) -> list[Path]:
    """Returns the runs' folders in or under one, each by its real path."""

    def refuse(error: OSError) -> None:
        raise LogError(f"cannot read the folder {error.filename}: {error.strerror}")

    runs, seen = [], set()
    for name, inner, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (path := Path(name).resolve()) in seen:  # Links may lead in a circle.
            inner.clear()
        elif any(map(_RANK_ENTRY.fullmatch, (*inner, *files))):
            runs.append(path)
        seen.add(path)
    if not runs:
        raise LogError(f"{folder} holds no run; name a run, a sweep, or a folder that holds some")
    return sorted(runs)


def _where_to_look(folder: Path) -> str:
    if (folder / "sweep.json").exists():
        return (
            f"it is a sweep, whose results are in {folder / 'results.html'}; name one of its runs, "
            f"such as {folder / 'executions/00001/run'}"
        )
    with contextlib.suppress(OSError):
        if logs := list(folder.glob(f"*/{log_path(folder, 0).name}")):
            newest = max(logs, key=lambda path: path.stat().st_mtime)
            return f"name one of the runs inside it, such as the newest, {newest.parent}"
    return "name the folder that has rank-00000.h5 in it"
