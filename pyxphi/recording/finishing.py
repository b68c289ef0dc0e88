"""Converts a closed journal to HDF5. Only now are numpy and h5py loaded."""

import _thread
import atexit
import contextlib
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from pyxphi.import_guard import with_standard_library_first
from pyxphi.log.folder import journal_path
from pyxphi.log.journal import DISK_WARNING
from pyxphi.notices import warn_once
from pyxphi.recording.context import surviving
from pyxphi.recording.instruments.children import SetVariables

_CONVERT = """
import pathlib, sys
sys.path[:] = sys.argv[3:]
from pyxphi.recording.finishing import convert
convert(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
"""
# A parallel build of h5py would start MPI, and numpy would start a thread for each core.
_CONVERTER_ENVIRONMENT = {"MPI4PY_RC_INITIALIZE": "0", "OPENBLAS_NUM_THREADS": "1"}
_PATH_AT_IMPORT = with_standard_library_first([os.path.abspath(entry) for entry in sys.path])


def write_log(folder: Path, rank: int, *, program_goes_on: bool) -> None:
    """Converts a rank's own journal. A failure costs one warning, and the journal stays."""
    try:
        if program_goes_on and threading.main_thread().is_alive():
            convert(folder, rank)
        elif not _convert_after_program(folder, rank):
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
    from pyxphi.log.tables import samples

    def name_samples(log: JournalLog) -> None:
        if not log.attrs(samples.GROUP).get("has_symbols", True):
            with surviving("naming the samples"):
                from pyxphi.profiler.annotation import add_symbols

                add_symbols(log)

    finish_log(folder, rank, name_samples)


def _convert_after_program(folder: Path, rank: int) -> bool:
    """Converts in this process, unless what the program has left in it stands in the way.

    An h5py that the program loaded has shut down by now, and a thread of its own could make each
    import wait for the GIL. Anything else, such as a patched module, shows as an error.
    """
    if "h5py" not in sys.modules and _thread._count() == 0:
        with contextlib.suppress(Exception), _as_converter():
            convert(folder, rank)
            return True
    return False


@contextlib.contextmanager
def _as_converter() -> Iterator[None]:
    """Gives the block the settings of a new process, and runs the exit handlers that it adds.

    Python skips a handler that is added while it exits, and h5py crashes without its own.
    """
    variables = SetVariables(_CONVERTER_ENVIRONMENT)
    path, register = sys.path, atexit.register
    gc.disable()  # Collections would walk through all that the program has left, for nothing.
    try:
        with contextlib.ExitStack() as handlers:
            sys.path, atexit.register = list(_PATH_AT_IMPORT), handlers.callback
            yield
    finally:
        sys.path, atexit.register = path, register
        gc.enable()
        variables.restore()


def _convert_in_new_process(folder: Path, rank: int) -> None:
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
