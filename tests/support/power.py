"""Recordings that look at power."""

import threading
import time
from pathlib import Path

from pyxphi.analysis.logs import open_run
from pyxphi.analysis.power.of_run import energy_totals
from pyxphi.analysis.window import window_of
from pyxphi.sensors import custom


def wait_until(condition, limit_s=60):
    deadline_s = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "the condition never came true"
        time.sleep(0.005)
    return result


def energy_of(folder, region=None):
    logs = open_run(folder)
    return energy_totals(logs, window_of(logs, region))


def window_s(folder):
    return window_of(open_run(folder)).length_ns / 1e9


def by_name(energy):
    return {sensor["name"]: sensor for sensor in energy["sensors"]}


def counted(energy):
    return sorted(sensor["name"] for sensor in energy["sensors"] if sensor["counted"])


def record_steps(folder, *steps, **options):
    """Record in this process while it calls each step. The sampler sees the state after each."""
    import pyxphi

    rounds = threading.Semaphore(0)

    def let_the_sampler_look():
        while rounds.acquire(blocking=False):
            pass
        for _ in range(4):
            assert rounds.acquire(timeout=60)

    custom.add_sensor("rounds", lambda: rounds.release() or 1, covers="part")
    try:
        with pyxphi.record(folder, power_period_ms=4, **options):
            for step in (*steps, None):
                let_the_sampler_look()
                if step:
                    step()
    finally:
        del custom.added["rounds"]
    return energy_of(folder)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
