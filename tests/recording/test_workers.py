"""A rank's further processes."""

import importlib.util
import os

import h5py
import pytest

from tests.support.launch import PYTHON, mpirun, run, write_script
from tests.support.native import call_paths, record
from tests.support.needs import PROJECT_ROOT, need
from tests.support.recorded import assert_strictly_nested

WORK = """
    import concurrent.futures, multiprocessing, os, subprocess, sys, time
    import pyxphi

    @pyxphi.region
    def work(_):
        end_s = time.thread_time() + 0.1
        while time.thread_time() < end_s:
            sum(range(1000))
        return os.getpid()
"""
POOLS = {
    **{
        method: f"""
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            ids = pool.map(work, range(8), chunksize=1)
        """
        for method in ("fork", "spawn", "forkserver")
    },
    "futures": """
        with concurrent.futures.ProcessPoolExecutor(2) as pool:
            ids = list(pool.map(work, range(8)))
    """,
    "subprocess": """
        code = "import program; print(*map(program.work, range(4)))"
        command = [sys.executable, "-c", code]
        ids = [int(it) for _ in range(2) for it in subprocess.check_output(command).split()]
    """,
    "distributed": """
        from distributed import Client
        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
            ids = client.gather(client.map(work, range(8)))
    """,
    "torch": """
        from torch.utils.data import DataLoader
        ids = list(DataLoader(range(8), num_workers=2, collate_fn=work))
    """,
}


@pytest.mark.parametrize("pool", POOLS)
def test_workers_have_regions_samples_and_cpu_time_on_lanes_of_their_own(tmp_path, pool):
    if pool in ("distributed", "torch"):
        need(importlib.util.find_spec(pool), f"the package {pool} is not installed")
    source = f"""{WORK}
    if __name__ == "__main__":
      with pyxphi.region("map"):{POOLS[pool].rstrip()}
      print(*set(ids))
    """
    done, recorded = record(tmp_path, "--sample", write_script(tmp_path, source))
    workers = set(map(int, done.stdout.split()))
    assert "pyxphi" not in done.stderr
    assert (call_paths(recorded), recorded.caveats) == ({("", "map"): 1, ("", "work"): 8}, [])
    assert_strictly_nested(events := recorded.events())
    with h5py.File(recorded.folder / "rank-00000.h5") as log:
        lanes = sorted(set(events.thread[events.region == "work"]))
        assert set(log["threads"]["process_id"][lanes]) == workers
        cpu_ns = {row["process_id"]: row["cpu_ns"] for row in log["processes"]}
    # A pool kills its workers, and each then loses what it has used since it was last looked at.
    assert sum(cpu_ns[worker] for worker in workers) >= 0.8e9 - 2 * 0.05e9
    samples = recorded.summary()["samples"]
    share = recorded.samples(by_line=False).set_index("function").total_share["work"]
    assert share * samples["cpu_s"] == pytest.approx(0.8, rel=0.2)
    if pool == "fork":  # The other pools' new interpreters are not sampled in their first 10 ms.
        assert samples["caveats"] == []


def test_a_workers_offloads_and_counts_are_recorded_and_its_pause_is_its_own(tmp_path):
    source = f"""{WORK}
    def offloaded(_):
        with pyxphi.offload("kernel", device=f"card {{os.getpid()}}", synchronous=True):
            work(_)
        pyxphi.pause()

    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        pool.map(offloaded, range(2), chunksize=1)
    work(0)
    """
    _, recorded = record(tmp_path, "--counters", "task-clock", write_script(tmp_path, source))
    summary = recorded.summary()
    assert call_paths(recorded) == {("", "kernel"): 2, ("kernel", "work"): 2, ("", "work"): 1}
    assert summary["offloads"]["kernel"]["device_s"] >= 0.2
    assert summary["regions"]["work"]["counters"]["task-clock"] == pytest.approx(0.3e9, rel=0.2)


def test_the_open_region_of_a_killed_worker_ends_with_it(tmp_path):
    source = f"""{WORK}
    if os.fork() == 0:
        with pyxphi.region("doomed"):
            work(0)
            os.kill(os.getpid(), 9)
    os.wait()
    with pyxphi.region("later"):
        time.sleep(0.3)
    """
    _, recorded = record(tmp_path, write_script(tmp_path, source))
    events = recorded.events().set_index("region")
    assert events.open.to_dict() == {"doomed": True, "work": False, "later": False}
    assert events.end_ns["work"] <= events.end_ns["doomed"] <= events.start_ns["later"]


def test_many_brief_workers_use_up_neither_lanes_nor_files(tmp_path):
    source = f"""{WORK}
    for _ in range(1300):
        if os.fork() == 0:
            with pyxphi.region("brief"):
                pass
            os._exit(0)
        os.wait()
    print(*sorted(os.listdir("run/rank-00000.journal")))
    """
    done, recorded = record(tmp_path, write_script(tmp_path, source))
    assert done.stdout == "chunks notes rings\n"
    assert (
        recorded.profile().calls["brief"] == recorded.summary()["child_processes"]["count"] == 1300
    )
    assert recorded.events().thread.max() < 1200


def test_a_child_that_records_by_itself_keeps_its_own_run(tmp_path):
    child = "import pyxphi\nwith pyxphi.record('own'), pyxphi.region('inner'): pass"
    source = (
        f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {child!r}], check=True)"
    )
    _, recorded = record(tmp_path, write_script(tmp_path, source))
    assert call_paths(recorded) == {}
    assert call_paths(type(recorded)(tmp_path / "own")) == {("", "inner"): 1}


def test_workers_from_before_the_recording_are_named_and_the_environment_is_put_back(tmp_path):
    source = f"""{WORK}
    before = dict(os.environ)
    with multiprocessing.get_context("fork").Pool(1) as pool, pyxphi.record("run"):
        pool.map(work, [0])
    assert dict(os.environ) == before
    print(*pyxphi.load("run").caveats)
    """
    done = run(
        PYTHON, write_script(tmp_path, source), cwd=tmp_path, env={"PYTHONPATH": PROJECT_ROOT}
    )
    assert "started before the recording are not recorded" in done.stdout


def test_a_worker_outlives_the_recording_unharmed(tmp_path):
    source = f"""{WORK}
    with pyxphi.record("run", sample=True):
        pool = multiprocessing.get_context("fork").Pool(1)
        pool.map(work, [0])
    pool.map(work, range(3))
    """
    run(PYTHON, write_script(tmp_path, source), cwd=tmp_path, env={"PYTHONPATH": PROJECT_ROOT})
    assert os.listdir(tmp_path / "run") == ["rank-00000.h5"]
    with h5py.File(tmp_path / "run" / "rank-00000.h5") as log:
        assert len(log["events"]) == 1


@pytest.mark.parametrize(("children", "each_s"), [(2, 0.5), (100, 0.01)], ids=["long", "brief"])
def test_the_model_counts_children_that_a_thread_starts(tmp_path, children, each_s):
    source = f"""
    import os, subprocess, sys, threading, time
    code = "import time\\nwhile time.process_time() < {each_s}: pass"
    start = lambda: [subprocess.run([sys.executable, "-S", "-c", code]) for _ in range({children})]
    threading.Thread(target=start).start()
    [thread.join() for thread in threading.enumerate()[1:]]
    time.sleep(0.3)
    print(sum(os.times()[2:4]))
    """
    model = ("--power", "model", "--model-idle-w", 0, "--model-core-w", 10)
    done, recorded = record(tmp_path, *model, write_script(tmp_path, source))
    assert recorded.summary()["energy"]["total_j"] == pytest.approx(
        10 * float(done.stdout), rel=0.15
    )


@pytest.mark.multirank
def test_ranks_that_mpi_spawns_are_named_as_missing(tmp_path):
    source = f"""{WORK}
    from mpi4py.futures import MPIPoolExecutor
    if __name__ == "__main__":
        with MPIPoolExecutor(1) as pool:
            list(pool.map(work, [0]))
    """
    done, recorded = record(tmp_path, write_script(tmp_path, source), launcher=mpirun(1))
    assert "MPI_Comm_spawn starts are not recorded" in done.stderr
    assert any("MPI_Comm_spawn" in caveat for caveat in recorded.caveats)
