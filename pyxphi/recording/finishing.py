"""Has a closed journal turned into HDF5. Only now are numpy and h5py loaded."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from pyxphi.log.folder import journal_path
from pyxphi.log.journal import DISK_WARNING
from pyxphi.notices import warn_once

_CONVERT = """
import pathlib, sys
sys.path[:] = sys.argv[3:]
from pyxphi.log.recovery import finish_log
finish_log(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
"""
_CONVERTER_ENVIRONMENT = {"MPI4PY_RC_INITIALIZE": "0", "OPENBLAS_NUM_THREADS": "1"}
_PATH_AT_IMPORT = [os.path.abspath(entry) for entry in sys.path]


def write_log(folder: Path, rank: int) -> None:
    try:
        if threading.main_thread().is_alive():
            from pyxphi.log.recovery import finish_log

            finish_log(folder, rank)
        else:
            _convert_in_new_process(folder, rank)
    except Exception as error:
        warn_once(
            DISK_WARNING,
            f"cannot turn {journal_path(folder, rank)} into HDF5 ({error}); `pyxphi report` reads "
            "it as it is, and `pyxphi recover` tries again",
        )


def _convert_in_new_process(folder: Path, rank: int) -> None:
    """While Python exits, h5py is either shut down already or would crash for lack of that."""
    converter = subprocess.run(
        [sys.executable, "-P", "-c", _CONVERT, folder, str(rank), *_PATH_AT_IMPORT],
        env={**os.environ, **_CONVERTER_ENVIRONMENT},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if converter.returncode:
        last_line = converter.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(last_line or f"exit status {converter.returncode}")
