"""NVIDIA cards whose settings are files, behind the stand-in for NVML.

A card draws IDLE_W at rest, and its power cap while it computes. Of that, STATIC_W does no work,
and the rest grows with the cube of its speed. So the energy of a job goes as
cap / (cap - STATIC_W)^(1/3), which is least at a cap of 1.5 * STATIC_W.
"""

import os
import struct
import time
from pathlib import Path

from tests.support.sysfs_tree import write

IDLE_W, STATIC_W, FULL_W = 60, 100, 400
COUNT = 3
# They differ from the card's defaults, so that a reset does not pass for restoring them.
ORIGINAL = {"limit_mw": 350_000, "application_mhz": 1305, "locked_mhz": 0}


def uuid_of(gpu):
    """No real card has it, so a test that names its GPUs by it cannot reach a real one."""
    return f"GPU-{gpu:02x}cdef01-0000-0607-0809-0a0b0c0d0e0f"


def duration_s(full_speed_s, cap_w):
    return full_speed_s * ((FULL_W - STATIC_W) / (cap_w - STATIC_W)) ** (1 / 3)


class Gpus:
    """The job has the first two cards, and a neighbour the third."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {
            "STAND_IN_STATE": str(folder),
            "STAND_IN_WORK": str(self.folder / "work"),
            "STAND_IN_WATTS": ",".join([str(IDLE_W)] * COUNT),
            "STAND_IN_STEP_MS": "10",
            "CUDA_VISIBLE_DEVICES": f"{uuid_of(0)},{uuid_of(1)}",
        }

    def create(self):
        for gpu in range(COUNT):
            self.set(gpu, **ORIGINAL)
        return self

    def set(self, gpu, **values):
        """Takes the names of ORIGINAL, where an application_mhz of 0 means that it has none, and
        outside_limit_mw, throttled_mhz, is_idle and is_denied.
        """
        for name, value in values.items():
            write(self.folder / str(gpu) / name, value)

    def each(self, name):
        return [int((self.folder / str(gpu) / name).read_text()) for gpu in range(COUNT)]

    def settings(self):
        return {name: self.each(name) for name in ORIGINAL}

    def files(self):
        """Changes with each call that sets something, even to the value that it had."""
        return {path: path.stat().st_ino for path in self.folder.glob("*/*")}


def compute(full_speed_s):
    """Keeps the first card busy with a job that would take this long at FULL_W."""
    gpus = Gpus(os.environ["STAND_IN_STATE"])
    cap_w = gpus.each("limit_mw")[0] // 1000
    seconds, start_ns = duration_s(full_speed_s, cap_w), time.monotonic_ns()
    with open(os.environ["STAND_IN_WORK"], "ab") as work:
        work.write(struct.pack("4q32x", 0, start_ns, start_ns + int(seconds * 1e9), cap_w - IDLE_W))
    time.sleep(seconds)
