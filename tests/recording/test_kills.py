"""kill -9 at seeded random moments. KILL_TRIALS=200 makes it a study."""

import contextlib
import mmap
import os
import random
import signal
import struct
import time

import h5py
import numpy as np
import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.cli import main
from pyxphi.log.tables.regions import EVENT_OPEN
from tests.support.launch import PYXPHI, mpirun, run, started, write_script

RANKS = 2
# What a rank has done for certain, in memory that outlives it: process id, regions, readings.
TRUTH = struct.Struct("3q")

PROGRAM = """
    import mmap, os, random, sys, time
    from mpi4py import MPI
    import pyxphi

    rank, seed, duration_s = MPI.COMM_WORLD.rank, sys.argv[1], float(sys.argv[2])
    burst_steps = 1_500_000 if duration_s < 60 else 300_000  # a live run is analysed many times
    with open("truth", "r+b") as file:
        truth = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")[3 * rank :]

    def read_meter():
        truth[2] += 1
        return truth[2]

    pyxphi.add_sensor(f"meter{rank}", read_meter, covers="extra")
    choices, step = random.Random(f"{seed} {rank}"), pyxphi.region("step")
    with pyxphi.region("outer"):
        truth[0] = os.getpid()
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s:
            for _ in range(choices.choice([1, 100, 70_000]) if truth[1] < burst_steps else 1):
                with step:
                    pass
                truth[1] += 1
            time.sleep(choices.choice([0, 0, 0.01]))
"""


def truths_of(memory):
    return list(TRUTH.iter_unpack(memory))


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


def has_ended(process_id):
    try:
        with open(f"/proc/{process_id}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def start_program(tmp_path, seed, duration_s, *flags):
    (tmp_path / "truth").write_bytes(bytes(RANKS * TRUTH.size))
    with (tmp_path / "truth").open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    command = (*PYXPHI, "record", "-o", "run", *flags, write_script(tmp_path, PROGRAM))
    return memory, started(*mpirun(RANKS), *command, seed, duration_s, cwd=tmp_path)


def kill_rank(process, memory, victim):
    """Returns the truths once every rank has ended."""
    if process.poll() is None and not has_ended(process_id := truths_of(memory)[victim][0]):
        with contextlib.suppress(ProcessLookupError):  # it has ended just now
            os.kill(process_id, signal.SIGKILL)
    process.communicate(timeout=120)
    while not all(has_ended(truth[0]) for truth in truths_of(memory)):
        time.sleep(0.01)
    return truths_of(memory)


def assert_nothing_lost(folder, truths):
    logs = open_run(folder)
    assert logs.problems == []
    tables = []
    for rank, (_, steps, readings) in zip(logs.ranks, truths, strict=True):
        events = rank.log.read("events")
        is_step = rank.log.paths.named("step")[events["path"]]
        (outer,), own = events[~is_step], events[is_step]
        # The program counts after the region has ended, and the sensor before its row is stored.
        assert steps <= np.count_nonzero(own["flags"] & EVENT_OPEN == 0) <= len(own) <= steps + 1
        stamps = np.column_stack([own["start_ns"], own["end_ns"]]).ravel()
        assert (np.diff(np.r_[outer["start_ns"], stamps, outer["end_ns"]]) >= 0).all()
        table = f"power/meter{rank.number}"
        values = rank.log.read(table)["power"] if rank.log.has(table) else np.empty(0)
        assert readings - 1 <= len(values) <= readings
        assert values.tolist() == list(range(1, len(values) + 1))
        tables.append(events)
    return tables


@pytest.mark.multirank
@pytest.mark.parametrize("seed", range(int(os.environ.get("KILL_TRIALS", "4"))))
def test_a_kill_at_any_moment_loses_nothing(tmp_path, seed):
    choices = random.Random(seed)
    duration_s = choices.uniform(0.1, 0.8)
    memory, program = start_program(tmp_path, seed, duration_s)
    with program as process:
        wait_for(lambda: all(truth[0] for truth in truths_of(memory)), process)
        # Past the program's end too, while the log is being closed and written.
        time.sleep(choices.uniform(0, duration_s + 0.5))
        truths = kill_rank(process, memory, choices.randrange(RANKS))
    as_killed = assert_nothing_lost(tmp_path / "run", truths)
    while main(["recover", str(tmp_path / "run")]) == 2:  # a log may still be being written
        time.sleep(0.1)
    assert not list((tmp_path / "run").glob("*.journal"))
    for rank, events in enumerate(as_killed):
        with h5py.File(tmp_path / "run" / f"rank-{rank:05d}.h5") as file:
            assert np.array_equal(file["events"][:], events)


@pytest.mark.multirank
def test_a_running_job_can_be_read_but_not_recovered(tmp_path):
    memory, program = start_program(tmp_path, 0, 600, "--ring-dir", tmp_path / "local")
    with program as process:
        wait_for(lambda: all(truth[1] for truth in truths_of(memory)), process)
        for _ in range(3):
            steps_before = sum(truth[1] for truth in truths_of(memory))
            live = pyxphi.load(tmp_path / "run")
            steps_after = sum(truth[1] for truth in truths_of(memory))
            profile = live.profile()
            assert steps_before <= profile.calls["step"] <= steps_after + RANKS
            assert (live.complete, profile.open_calls["outer"]) == (False, RANKS)
        assert main(["recover", str(tmp_path / "run")]) == 2
        truths = kill_rank(process, memory, 0)
    assert len(list((tmp_path / "local").glob("*/rings"))) == RANKS
    assert_nothing_lost(tmp_path / "run", truths)

    # From another node the rings are out of reach: that is said, and nothing is deleted.
    (tmp_path / "local").rename(tmp_path / "elsewhere")
    assert "newest rows are on" in open_run(tmp_path / "run").problems[0]
    assert "recover there" in run(*PYXPHI, "recover", tmp_path / "run", status=1).stderr
    (tmp_path / "elsewhere").rename(tmp_path / "local")
    assert main(["recover", str(tmp_path / "run")]) == 0
    assert_nothing_lost(tmp_path / "run", truths)
    assert list((tmp_path / "local").iterdir()) == []
