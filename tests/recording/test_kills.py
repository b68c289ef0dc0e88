"""kill -9 at seeded random moments. KILL_TRIALS=250 makes it a study of 1,000 kills."""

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
from tests.support.native import compile_c

RANKS = 2
SEEDS = range(int(os.environ.get("KILL_TRIALS", "3")))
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
@pytest.mark.parametrize("seed", SEEDS)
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


# Three processes of two threads each. A lane's truth is its process and the regions it has ended.
LANES = 6
NATIVE_PROGRAM = """
    #include <fcntl.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/mman.h>
    #include <sys/wait.h>
    #include <time.h>
    #include <unistd.h>
    #include <xphi.h>

    static volatile long (*truths)[3];
    static long end_ns, seed;

    static long now_ns(void) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * 1000000000 + now.tv_nsec;
    }

    static void *run_lane(void *number) {
        volatile long *truth = truths[(long)number];
        unsigned choice = seed * 6 + (long)number;
        char name[32];
        sprintf(name, "outer %ld", (long)number), xphi_begin(name);
        truth[0] = getpid();
        while (now_ns() < end_ns) {
            /* New names keep the journal's own lock in use too. */
            sprintf(name, "step %d", rand_r(&choice) % 50);
            int burst = truth[1] > 300000 ? 1 : (int[]){1, 100, 20000}[rand_r(&choice) % 3];
            for (; burst--; truth[1]++) xphi_begin(name), xphi_end(name);
            usleep(rand_r(&choice) % 2 * 3000);
        }
        xphi_end(NULL);
        return NULL;
    }

    int main(int count, char **words) {
        truths = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open("truth", O_RDWR), 0);
        seed = atol(words[1]), end_ns = now_ns() + atof(words[2]) * 1e9;
        long first = !fork() ? 2 : !fork() ? 4 : 0;
        pthread_t thread;
        pthread_create(&thread, NULL, run_lane, (void *)(first + 1));
        run_lane((void *)first);
        pthread_join(thread, NULL);
        while (wait(NULL) > 0) continue;
    }
"""


@pytest.fixture(scope="module")
def native_program(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("native"), NATIVE_PROGRAM)


def assert_no_lane_lost_anything(folder, least, most):
    (rank,) = open_run(folder).ranks
    events, paths = rank.log.read("events"), rank.log.paths
    assert not rank.log.dropped_rows("events")
    for lane in range(LANES):
        is_outer = paths.named(f"outer {lane}")
        (outer,) = events[is_outer[events["path"]]]
        own = events[is_outer[paths.parent][events["path"]]]
        finished = np.count_nonzero(own["flags"] & EVENT_OPEN == 0)
        assert least[lane][1] <= finished <= len(own) <= most[lane][1] + 1
        stamps = np.column_stack([own["start_ns"], own["end_ns"]]).ravel()
        assert (np.diff(np.r_[outer["start_ns"], stamps, outer["end_ns"]]) >= 0).all()
    return events


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("victim", ["program", "parent", "worker"])
def test_killing_any_process_of_a_command_loses_nothing(tmp_path, native_program, victim, seed):
    choices = random.Random(f"{victim} {seed}")
    duration_s = choices.uniform(0.1, 0.5)
    (tmp_path / "truth").write_bytes(bytes(LANES * TRUTH.size))
    with (tmp_path / "truth").open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    words = (*PYXPHI, "record", "-o", "run", native_program, seed, duration_s)
    with started(*words, cwd=tmp_path) as parent:
        wait_for(lambda: all(truth[0] for truth in truths_of(memory)), parent)
        # The parent lives on while it writes the log.
        time.sleep(choices.uniform(0, duration_s + 0.3 * (victim == "parent")))
        before = truths_of(memory)
        process_id = {"program": before[0][0], "worker": before[2][0], "parent": parent.pid}[victim]
        if not has_ended(process_id):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
        parent.communicate(timeout=120)
    while not all(has_ended(truth[0]) for truth in truths_of(memory)):
        time.sleep(0.01)
    after = truths_of(memory)
    # The recording ends with the program, and what its orphans do later is no part of it.
    least = after[:2] + before[2:] if victim == "program" else after
    as_killed = assert_no_lane_lost_anything(tmp_path / "run", least, after)
    assert main(["recover", str(tmp_path / "run")]) == 0
    assert not list((tmp_path / "run").glob("*.journal"))
    with h5py.File(tmp_path / "run" / "rank-00000.h5") as file:
        assert np.array_equal(file["events"][:], as_killed)


# Orphans that keep naming new paths, so that some wait for the journal as it closes.
ORPHANS = """
    #include <pthread.h>
    #include <stdio.h>
    #include <unistd.h>
    #include <xphi.h>

    static void *mark(void *name) { return xphi_begin(name), xphi_end(name), NULL; }

    int main(void) {
        for (int worker = 0; worker < 8; worker++) {
            if (fork()) continue;
            for (int step = 0; step < 2000; step++) {
                char name[32];
                pthread_t thread;
                sprintf(name, "%d %d", worker, step);
                pthread_create(&thread, NULL, mark, name), pthread_join(thread, NULL);
            }
            return 0;
        }
        usleep(10000);
    }
"""


def test_regions_begun_as_the_recording_ends_do_not_count_as_dropped(tmp_path):
    program = compile_c(tmp_path, ORPHANS)
    for attempt in range(8):
        run(*PYXPHI, "record", "-o", folder := tmp_path / f"run{attempt}", program)
        assert open_run(folder).dropped_rows == {}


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
