"""Which GPUs a process may use, as the vendors' run times decide it."""

import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_CUDA_LIBRARY = "libcuda.so.1"
_CUDA_ANSWER_S = 20


def select(listed: str | None, identities: Sequence[str]) -> list[int]:
    """Apply a variable such as CUDA_VISIBLE_DEVICES to devices in the run time's order.

    It lists indices, and identities or their unique beginnings. Unset means all, and the list ends
    at the first entry that names no device.
    """
    if listed is None:
        return list(range(len(identities)))
    chosen: list[int] = []
    for entry in entries_of(listed):
        index = index_of(entry, identities)
        if index is None:
            break
        chosen.append(index)
    return list(dict.fromkeys(chosen))


def entries_of(listed: str) -> list[str]:
    return [entry.strip() for entry in listed.split(",")]


def index_of(entry: str, identities: Sequence[str]) -> int | None:
    if re.fullmatch(r"[0-9]{1,9}", entry):
        return int(entry) if int(entry) < len(identities) else None
    matches = [i for i, each in enumerate(identities) if each.lower().startswith(entry.lower())]
    return matches[0] if entry and len(matches) == 1 else None


def uuids_from_running_cuda() -> list[str] | None:
    """The last word, once the program has started CUDA. It is never started for the program."""
    try:
        return _uuids(ctypes.CDLL(_CUDA_LIBRARY, mode=os.RTLD_NOLOAD))
    except OSError:
        return None


def uuids_from_fresh_cuda() -> list[str] | None:
    """Asks in another process, since starting CUDA here would fix its devices and break fork."""
    try:
        answer = subprocess.run(
            [sys.executable, "-I", "-S", Path(__file__)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_CUDA_ANSWER_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return answer.stdout.split() or None


def _uuids(cuda: ctypes.CDLL) -> list[str] | None:
    count, device, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    uuids = []
    try:
        if cuda.cuDeviceGetCount(ctypes.byref(count)):
            return None
        for index in range(count.value):
            # This first version of the call names the board, also for a MIG instance.
            if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(raw, device):
                return None
            parts = (raw.raw[:4], raw.raw[4:6], raw.raw[6:8], raw.raw[8:10], raw.raw[10:])
            uuids.append("GPU-" + "-".join(part.hex() for part in parts))
    except AttributeError:
        return None
    return uuids


if __name__ == "__main__":
    library = ctypes.CDLL(_CUDA_LIBRARY)
    library.cuInit(0)
    print(*_uuids(library) or ())
