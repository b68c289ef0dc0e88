"""Whole runs against a known truth, and who samples what among several ranks."""

import os
import signal
import time

import h5py
import numpy as np
import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.recording.options import resolve_options
from pyxphi.sensors.live import Meter
from tests.support.launch import PYTHON, PYXPHI, mpirun, run, started, write_script
from tests.support.needs import PROJECT_ROOT, need
from tests.support.power import by_name, counted, energy_of, wait_until, window_s
from tests.support.results import window_of
from tests.support.simulated_node import Cray, Phi, Rapl, simulated_node
from tests.support.sysfs_tree import rapl_zone, write

WRAPPING_NODE = [
    Rapl(range_uj=150_000_000, start_uj=120_000_000),
    Rapl("dram", "intel-rapl:0:0", share=0.2, range_uj=40_000_000, start_uj=30_000_000),
    Rapl("core", "intel-rapl:0:1", share=0.7),
    Phi(),
]
BUSY_W = 200  # as in `work`
# A meter cannot tell when its power stepped during a stall. At both of the card's steps of 100 W,
# this much can cost 1 % of its joules.
NEEDS_PUNCTUAL_READINGS = pytest.mark.repeats_on_stall(limit_ms=10)
PRELUDE = """
import ctypes, os, sys, time, pyxphi
from pyxphi.recording.job.launcher import launcher_rank
from tests.support.simulated_node import set_power
rank = launcher_rank()
def say(word):
    open(f"{sys.argv[0]}.{word}", "w").close()
def wait_for(word):
    while not os.path.exists(f"{sys.argv[0]}.{word}"):
        time.sleep(0.01)
def meet(ranks, place=""):
    say(f"{place}{rank}")
    [wait_for(f"{place}{other}") for other in range(ranks)]
def owns():
    try:
        names = [open(f"/proc/self/task/{t}/comm").read() for t in os.listdir("/proc/self/task")]
    except OSError:  # a thread has just ended
        return owns()
    return "pyxphi-power\\n" in names
def work(seconds, sleep=time.sleep):
    time.sleep(0.15)
    set_power(host=200, card=200)
    sleep(seconds)
    set_power(host=20, card=100)
    for _ in range(15):  # a stall must not swallow them all
        time.sleep(0.01)
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def node(tmp_path):
    with simulated_node(tmp_path / "sys", WRAPPING_NODE, host=20, card=100) as running:
        yield running


@pytest.fixture
def command(tmp_path, folder):
    def command(program):
        script = write_script(tmp_path, PRELUDE + program)
        return *PYXPHI, "record", "-o", folder, script

    return command


def files_with(folder, sensor):
    return [rank.number for rank in open_run(folder).ranks if rank.log.has(f"power/{sensor}")]


def assert_never_stopped(folder, sensor):
    """From each of an owner's readings to its next, or to its death. No wait spans two owners."""
    table = f"power/{sensor}"
    owners = [rank for rank in open_run(folder).ranks if rank.log.has(table)]
    stamps_ns = [np.append(rank.read(table)["time_ns"], rank.end_ns) for rank in owners]
    assert max(np.diff(own_ns).max() for own_ns in stamps_ns) < 0.9e9


def assert_host_matches_truth(node, folder, share=1.2):
    assert_never_stopped(folder, "package-0")
    truth_j = node.window_energy_j("host", folder)
    assert energy_of(folder)["host_j"] / share == pytest.approx(truth_j, rel=0.01)


def assert_matches_truth(node, folder):
    assert_host_matches_truth(node, folder)
    assert_never_stopped(folder, "phi")
    energy = energy_of(folder)
    assert energy["accelerator_j"] == pytest.approx(node.window_energy_j("card", folder), rel=0.01)
    assert energy["complete"]
    assert energy["source"] == "measured"
    assert counted(energy) == ["package-0", "package-0-dram", "phi"]


@NEEDS_PUNCTUAL_READINGS
def test_energy_is_right_across_wraps_while_the_program_holds_the_gil(node, command, folder):
    run(*command("work(1.5, lambda s: ctypes.PyDLL(None).usleep(int(s * 1e6)))"), env=node.env)
    assert_matches_truth(node, folder)
    with h5py.File(folder / "rank-00000.h5") as log:
        raw_uj = log["power/package-0"]["energy_uj"]
    assert (raw_uj[1:] < raw_uj[:-1]).sum() >= 2
    watts = pyxphi.load(folder).power().set_index("sensor").loc["package-0", "power_w"]
    assert watts[watts > BUSY_W / 2].median() == pytest.approx(BUSY_W, rel=0.1)


@pytest.mark.multirank
@pytest.mark.parametrize("start", ["", "from mpi4py import MPI\n"], ids=["without MPI", "with MPI"])
@NEEDS_PUNCTUAL_READINGS
def test_four_ranks_count_their_node_once_also_after_the_owner_is_done(
    node, command, folder, start
):
    program = f"""{start}
meet(4)
with pyxphi.region(f"rank {{rank}}"):
    time.sleep(0.05)
if not owns() and rank >= 2:
    work(1)
"""
    run(*mpirun(4), *command(program), env=node.env)
    assert_matches_truth(node, folder)
    assert len(files_with(folder, "package-0")) == 1
    # A rank that the sensor did not serve could have none of its joules.
    regions = by_name(energy_of(folder))["package-0"]["regions"]
    assert all(regions[f"rank {rank}"]["high_j"] > 0 for rank in range(4))


def dies(last_start_uj=1_000_000, **counters):
    """The first two are views of one counter."""
    return [
        Rapl("package-0-die-0", "intel-rapl:0", **counters),
        Rapl("package-0-die-1", "intel-rapl:1", **counters),
        Rapl("package-1-die-0", "intel-rapl:2", share=0.6, **counters),
        Rapl("package-1-die-1", "intel-rapl:3", share=0.7, start_uj=last_start_uj, **counters),
    ]


def test_running_dies_that_mirror_one_counter_are_told_from_dies_that_count_apart(
    command, folder, tmp_path
):
    with simulated_node(tmp_path / "sys", dies(range_uj=50_000_000), host=100) as node:
        run(*command("for _ in range(14): time.sleep(0.05)"), env=node.env)
    assert counted(energy_of(folder)) == ["package-0-die-0", "package-1-die-0", "package-1-die-1"]


@pytest.mark.repeats_on_stall(limit_ms=30)
def test_the_live_meter_counts_mirrored_dies_once(tmp_path):
    with (
        simulated_node(tmp_path / "sys", dies(last_start_uj=500_000_000), host=100) as node,
        Meter(resolve_options({"sysfs": node.root})) as meter,
    ):
        assert meter.measured_power_w(0.3) == pytest.approx(230, rel=0.15)


@pytest.mark.repeats_on_stall(limit_ms=20)
def test_cray_is_split_into_host_and_accelerator(command, folder, tmp_path):
    sensors = [Cray(channel="host+card"), Cray("accel0_energy", "card")]
    with simulated_node(tmp_path / "sys", sensors, host=700, card=900) as node:
        run(*command("time.sleep(2)"), env=node.env)
    assert_never_stopped(folder, "cray-node")
    energy = energy_of(folder)
    for key, watts in (("total_j", 1600), ("host_j", 700)):
        assert energy[key] == pytest.approx(watts * window_s(folder), rel=0.02)


def as_rank(rank, size=2):
    """A launcher that, like srun, lets the other ranks live when one dies."""
    return {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": size, "SLURM_JOB_ID": os.getpid()}


@NEEDS_PUNCTUAL_READINGS
def test_another_rank_takes_over_from_an_owner_that_is_killed(command, folder, tmp_path):
    words = command("print(flush=True)\nwhile not (rank and owns()): time.sleep(0.01)\nwork(1)")
    with (
        simulated_node(tmp_path / "sys", host=20) as node,
        started(*words, env={**node.env, **as_rank(0)}) as first,
    ):
        first.stdout.readline()
        with started(*words, env={**node.env, **as_rank(1)}) as second:
            second.stdout.readline()
            first.send_signal(signal.SIGKILL)
            assert second.wait(60) == 0
        assert_host_matches_truth(node, folder, share=1)
    assert files_with(folder, "package-0") == [0, 1]
    assert energy_of(folder)["complete"]


@NEEDS_PUNCTUAL_READINGS
def test_an_owner_that_another_rank_waits_for_hands_its_sensors_over(node, tmp_path, folder):
    program = f"""
import pyxphi.recording.instruments.power
pyxphi.recording.instruments.power.WAIT_FOR_RANKS_S = 0.2
with pyxphi.record("{folder}"):
    say(rank)
    wait_for(1)
    if rank == 1:
        wait_for("left")
        work(1)
say("left")
"""
    script = write_script(tmp_path, PRELUDE + program)
    with started(PYTHON, script, env={**node.env, **as_rank(0)}) as first:
        wait_until(script.with_name("program.py.0").exists)
        run(PYTHON, script, env={**node.env, **as_rank(1)})
        assert first.wait(60) == 0
    assert files_with(folder, "phi") == [0, 1]
    assert_matches_truth(node, folder)


def test_the_time_between_a_rank_that_ends_and_one_that_starts_late_is_a_marked_gap(
    node, command, folder
):
    """Without MPI nothing holds ranks together, and nobody was there to sample."""
    run(*command("time.sleep(0.05)"), env={**node.env, **as_rank(0)})
    time.sleep(0.3)
    run(*command("time.sleep(0.05)"), env={**node.env, **as_rank(1)})
    assert not energy_of(folder)["complete"]


@NEEDS_PUNCTUAL_READINGS
def test_a_killed_run_keeps_its_energy(node, command, folder):
    program = "with pyxphi.region('work'): work(1)\nos.kill(os.getpid(), 9)"
    run(*command(program), env=node.env, status=-signal.SIGKILL)
    assert_host_matches_truth(node, folder)


@pytest.mark.multirank
def test_each_node_is_counted_once_and_a_missing_node_makes_the_total_unknown(
    command, folder, tmp_path
):
    need(run("unshare", "--uts", "true", status=None).returncode == 0, "UTS namespaces need root")
    counters = [rapl_zone(tmp_path / f"node{n}", "intel-rapl:0", "package-0") for n in (0, 1)]
    program = f"""
from tests.support.recorded import wait_for_new_rows
from tests.support.sysfs_tree import write
meet(4)
if owns():
    wait_for_new_rows("power/package-0")
    write({list(map(str, counters))}[rank % 2], (1000 + 200 * (rank % 2)) * 10**6)
    wait_for_new_rows("power/package-0")
"""
    on_node = (
        f"n=$((${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} % 2)); export PYXPHI_SYSFS={tmp_path}/node$n; "
        """exec unshare --uts sh -c 'hostname node$0; exec "$@"' $n "$@" """
    )
    run(
        *mpirun(4),
        "sh",
        "-c",
        on_node,
        "sh",
        *command(program),
        env={"PYTHONPATH": PROJECT_ROOT},
    )
    assert energy_of(folder)["total_j"] == pytest.approx(2200)
    owner = next(rank for rank in files_with(folder, "package-0") if rank % 2)
    (folder / f"rank-{owner ^ 2:05}.h5").rename(tmp_path / "member")
    with pytest.warns(UserWarning, match="is missing"):
        assert energy_of(folder)["total_j"] == pytest.approx(2200)
    (tmp_path / "member").rename(folder / f"rank-{owner ^ 2:05}.h5")
    (folder / f"rank-{owner:05}.h5").unlink()
    with pytest.warns(UserWarning, match="is missing"):
        energy = energy_of(folder)
    assert (energy["total_j"], energy["complete"]) == (None, False)
    assert energy["recorded_j"] == pytest.approx(1000)


MODEL = {"PYXPHI_POWER": "model", "PYXPHI_MODEL_IDLE_W": 50, "PYXPHI_MODEL_CORE_W": 10}
BURN = """
import subprocess
def cpu_s():
    return time.process_time() + sum(os.times()[2:4])
def burn(ranks):
    meet(ranks)
    time.sleep(0.1)
    start_s = cpu_s()
    with pyxphi.region("burn"):
        time.sleep(0.1)
        if rank == 0:
            child = "import time\\nwhile time.process_time() < 0.3: pass\\ntime.sleep(0.3)"
            subprocess.run([sys.executable, "-S", "-c", child])
        while cpu_s() < start_s + 0.3: pass
        os.write(1, f"{cpu_s() - start_s}\\n".encode())
        meet(ranks, "done")
    meet(ranks, "outside")  # writing a log takes CPU time too
"""


def assert_model_follows(folder, printed_cpu_times):
    energy = energy_of(folder, "burn")
    assert (energy["source"], list(by_name(energy))) == ("modelled", ["model"])
    idle_j = 50 * window_of(open_run(folder), "burn").length_ns / 1e9
    cpu_s = sum(map(float, printed_cpu_times.split()))
    assert energy["total_j"] - idle_j == pytest.approx(10 * cpu_s, rel=0.15)


@pytest.mark.multirank
def test_the_model_follows_the_cpu_time_of_all_ranks_and_their_children(command, folder):
    env = {**MODEL, "PYTHONPATH": PROJECT_ROOT}
    assert_model_follows(folder, run(*mpirun(3), *command(BURN + "burn(3)"), env=env).stdout)
    assert len(files_with(folder, "model")) == 1


def test_the_model_misses_no_rank_that_has_process_ids_of_its_own(command, folder):
    contained = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
    need(run(*contained, "true", status=None).returncode == 0, "PID namespaces need root")
    words, env = (*contained, *command(BURN + "burn(2)")), {**MODEL, "PYTHONPATH": PROJECT_ROOT}
    with started(*words, env={**env, **as_rank(0)}) as first:
        printed = run(*words, env={**env, **as_rank(1)}).stdout + first.communicate()[0]
    assert_model_follows(folder, printed)


@pytest.mark.multirank
def test_a_warning_that_every_rank_has_is_given_once(command, tmp_path, node):
    write(rapl_zone(tmp_path / "broken", "intel-rapl:0", "package-0"), "N/A")
    env = {**node.env, "PYXPHI_SYSFS": tmp_path / "broken", "PYXPHI_POWER": "auto,cray,nvml"}
    errors = run(*mpirun(3), *command("meet(3)"), env=env).stderr
    assert [errors.count(word) for word in ("pm_counters", "libnvidia-ml", "package-0 (")] == [
        1
    ] * 3


def test_power_can_be_switched_off(command, folder, node):
    run(*command("assert not owns()"), env={**node.env, "PYXPHI_POWER": "off"})
    energy = energy_of(folder)
    assert (energy["total_j"], energy["sensors"]) == (None, [])
    assert energy["remedy"] == "record with --power auto"
    assert pyxphi.load(folder).power().empty
