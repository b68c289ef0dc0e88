"""Holds one node at a frequency, and puts back what it had.

The old settings are on disk before anything changes. They belong to the node, not to a sweep's
folder: a later sweep into another folder must not take a killed sweep's settings for the
original ones.
"""

import contextlib
import glob
import hashlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.sysfs_policies import Cpufreq
from pyxphi.experiment.storage import read_json, try_lock, write_json

# A killed sweep's agent may still be restoring when the next sweep starts.
_LOCK_TIMEOUT_S = 10


@contextlib.contextmanager
def fixed_frequency(sysfs: Path, khz: int) -> Iterator[Cpufreq]:
    cpufreq = Cpufreq(sysfs)
    digest = hashlib.sha256(os.fsencode(sysfs.resolve())).hexdigest()[:8]
    record = _records_folder() / f"{socket.gethostname()}@{digest}.json"
    with contextlib.ExitStack() as undo:
        try:
            record.parent.mkdir(parents=True, exist_ok=True)
            lock = undo.enter_context(record.with_suffix(".lock").open("a"))
            if not try_lock(lock, _LOCK_TIMEOUT_S):
                raise UnavailableError("another sweep holds this node's frequency", "wait for it")
            _restore(record)
            write_json(record, {"boot": _boot_id(), "sysfs": str(sysfs), "saved": cpufreq.save()})
        except OSError as error:
            raise UnavailableError(
                f"cannot save the present settings in {record.parent}: {error.strerror}",
                "set XDG_STATE_HOME to a folder that every node can write",
            ) from None
        undo.callback(_restore, record)
        cpufreq.fix(khz)
        cpufreq.wait_until_fixed(khz)
        yield cpufreq


def restore_abandoned() -> bool:
    """Undoes what a killed sweep left on this node. Returns whether there was anything."""
    restored = False
    for record in _records_folder().glob(f"{glob.escape(socket.gethostname())}@*.json"):
        with record.with_suffix(".lock").open("a") as lock:
            if try_lock(lock):
                restored |= _restore(record)
    return restored


def _restore(record: Path) -> bool:
    """Restores saved settings. If that fails the record stays, so the next start tries again."""
    if not record.exists():
        return False
    content = read_json(record)
    sysfs = Path(content["sysfs"])
    still_applies = content["boot"] == _boot_id() and sysfs.exists()
    if still_applies:
        try:
            Cpufreq(sysfs).restore(content["saved"])
        except UnavailableError as error:
            raise UnavailableError(
                f"the CPU's settings were not restored: {error.reason}",
                f"they are saved in {record}, and the next sweep tries again",
            ) from None
    record.unlink()
    return still_applies


def _records_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "pyxphi", "cpufreq")


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
