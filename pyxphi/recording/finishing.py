"""Converts a closed journal to HDF5. Only now are numpy and h5py loaded."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from pyxphi.import_guard import with_standard_library_first
from pyxphi.log.folder import journal_path
from pyxphi.log.journal import DISK_WARNING
from pyxphi.notices import warn_once

_CONVERT = """
import pathlib, sys
sys.path[:] = sys.argv[3:]
from pyxphi.recording.finishing import convert
convert(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
"""
_CONVERTER_ENVIRONMENT = {"MPI4PY_RC_INITIALIZE": "0", "OPENBLAS_NUM_THREADS": "1"}
_PATH_AT_IMPORT = with_standard_library_first([os.path.abspath(entry) for entry in sys.path])


def write_log(folder: Path, rank: int) -> None:
    try:
        if threading.main_thread().is_alive():
            convert(folder, rank)
        else:
            _convert_in_new_process(folder, rank)
    except Exception as error:
        warn_once(
            DISK_WARNING,
            f"cannot turn {journal_path(folder, rank)} into HDF5 ({error}); `pyxphi report` reads "
            "it as it is, and `pyxphi recover` tries again",
        )


def convert(folder: Path, rank: int) -> None:
    from pyxphi.log.journal_reader import JournalLog
    from pyxphi.log.recovery import finish_log
    from pyxphi.profiler.annotation import add_symbols
    from pyxphi.recording.context import surviving

    def amend(log: JournalLog) -> None:
        with surviving("naming the samples"):
            add_symbols(log)

    finish_log(folder, rank, amend)


def _convert_in_new_process(folder: Path, rank: int) -> None:
    """While Python exits, h5py is either shut down already or would crash for lack of that."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    converter = subprocess.run(
        [sys.executable, "-P", "-c", _CONVERT, folder, str(rank), *_PATH_AT_IMPORT],
        env={**environment, **_CONVERTER_ENVIRONMENT},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if converter.returncode:
        last_line = converter.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(last_line or f"exit status {converter.returncode}")
