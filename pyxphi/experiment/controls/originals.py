"""Keeps a device's original settings on disk while a sweep changes them, and puts them back.

The records belong to the node, not to a sweep's folder: a later sweep into another folder must
not take a killed sweep's settings for the original ones.
"""

import contextlib
import errno
import glob
import hashlib
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from pyxphi.errors import PyxphiError, UnavailableError
from pyxphi.experiment.controls.control import Control
from pyxphi.experiment.controls.knobs import CONTROLS
from pyxphi.experiment.storage import read_json, reading, try_lock, write_json

# A killed sweep's agent may still be restoring when the next sweep starts.
_LOCK_TIMEOUT_S = 10


@contextlib.contextmanager
def preserved(control: Control, sysfs: Path) -> Iterator[None]:
    """Keeps other sweeps from a device's knob, saves it, and restores it on the way out."""
    digest = hashlib.sha256(os.fsencode(sysfs.resolve() / control.address)).hexdigest()[:8]
    record = _records_folder(type(control)) / f"{socket.gethostname()}@{digest}.json"
    with contextlib.ExitStack() as undo:
        try:
            record.parent.mkdir(parents=True, exist_ok=True)
            if not undo.enter_context(_locked(record, _LOCK_TIMEOUT_S)):
                raise UnavailableError(f"another sweep holds {control.device}", "wait for it")
            _restore(record, type(control))
            origin = {"boot": _boot_id(), "sysfs": str(sysfs), "address": control.address}
            write_json(record, origin | {"saved": control.save()})
        except OSError as error:
            raise UnavailableError(
                f"cannot save the present settings in {record.parent}: {error.strerror}",
                "set XDG_STATE_HOME to a folder that every node can write",
            ) from None
        undo.callback(_restore, record, type(control), control)
        yield


def restore_abandoned() -> list[str]:
    """Undoes what killed sweeps left on this node. Returns what to tell the user about it."""
    messages = []
    for kind, knob in CONTROLS.items():
        for record in _records_folder(kind).glob(f"{glob.escape(socket.gethostname())}@*.json"):
            try:
                with _locked(record) as is_abandoned:
                    if is_abandoned and (device := _restore(record, kind)):
                        messages.append(
                            f"restored the {knob.noun} of {device} after a killed sweep"
                        )
            except (PyxphiError, OSError) as error:
                messages.append(f"warning: {error}")
    return messages


def _restore(record: Path, kind: type[Control], control: Control | None = None) -> str | None:
    """Restores a record and returns its device. If that fails it stays, for the next start."""
    if not record.exists():
        return None
    with reading(record, "check the device's settings and remove that file"):
        content = read_json(record)
        boot, sysfs, saved = content["boot"], Path(content["sysfs"]), content["saved"]
    device = None
    if boot == _boot_id() and sysfs.exists():
        try:
            # The first release saved only frequencies, and gave no address.
            control = control or kind(sysfs, content.get("address", ""))
            control.restore(saved)
        except UnavailableError as error:
            raise UnavailableError(
                f"the original settings were not restored: {error.reason}",
                f"they are saved in {record}, and the next sweep tries again",
            ) from None
        device = control.device
    record.unlink()
    return device


@contextlib.contextmanager
def _locked(record: Path, timeout_s: float = 0) -> Iterator[bool]:
    """Yields whether it has got both locks of a record, which a kill releases.

    The file's lock reaches into the user's containers. The socket's name also keeps out other
    users' sweeps, and works where the file system has no locks.
    """
    name = hashlib.sha256(os.fsencode(Path(*record.parts[-2:]))).hexdigest()
    with record.with_suffix(".lock").open("a") as file, socket.socket(socket.AF_UNIX) as claim:
        yield try_lock(file, timeout_s) and _try_bind(claim, f"\0pyxphi-{name}", timeout_s)


def _try_bind(claim: socket.socket, name: str, timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            claim.bind(name)
            return True
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)


def _records_folder(kind: type[Control]) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "pyxphi", kind.method)


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
