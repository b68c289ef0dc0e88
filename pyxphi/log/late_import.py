"""Makes it safe to import h5py for the first time from an atexit handler.

h5py registers a handler without which HDF5 crashes as the process ends, and Python does not run
handlers that are registered while it is already running them.
"""

import atexit
import sys


def _run_h5py_exit_handler() -> None:
    converters = sys.modules.get("h5py._conv")
    if converters is not None:
        converters.unregister_converters()


def allow_h5py_at_exit() -> None:
    """Call this before such a handler is registered."""
    if "h5py" not in sys.modules:
        atexit.register(_run_h5py_exit_handler)
