"""Which processes compute on an NVIDIA GPU, so that analysis can tell when other jobs share it."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from pyxphi.sensors.bounded import quick_answer
from pyxphi.sensors.nvml_library import shared_nvml

_LEAST_GAP_S = 2.0
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # the kernel gives it this number on every machine


class GpuProcesses:
    def __init__(self) -> None:
        self._seen: set[tuple[str, int]] = set()
        self._due_s: dict[str, float] = {}

    def new_notes(self, uuids: Iterable[str], is_last_time: bool) -> Iterator[dict[str, Any]]:
        """Yields each process once. A GPU that has not answered is not asked again."""
        for uuid in uuids:
            due_s, now_s = self._due_s.get(uuid, 0.0), time.monotonic()
            if due_s == float("inf") or (now_s < due_s and not is_last_time):
                continue
            found = quick_answer(partial(shared_nvml().compute_processes, uuid))
            self._due_s[uuid] = float("inf") if found is None else now_s + _LEAST_GAP_S
            for process_id, memory_bytes in (found or {}).items():
                if (uuid, process_id) not in self._seen:
                    self._seen.add((uuid, process_id))
                    process = {"process_id": process_id, "memory_bytes": memory_bytes}
                    yield {"device": uuid, **process, "is_comparable": _has_drivers_ids()}


def _has_drivers_ids() -> bool:
    with contextlib.suppress(OSError):
        return os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE
    return False
