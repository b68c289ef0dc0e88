"""Who is in the job, by the launchers' variables alone. No program here starts MPI."""

import contextlib
import os
import re
import sys
from pathlib import Path

import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.recording.job.launcher import LAUNCHERS, current_launch
from tests.support.launch import PYTHON, PYXPHI, mpirun, run, started, write_script
from tests.support.needs import PROJECT_ROOT, need

IDLE_W = 100
MODEL = {"PYXPHI_POWER": "model", "PYXPHI_MODEL_IDLE_W": IDLE_W, "PYXPHI_MODEL_CORE_W": 0}
# Each process waits for all the others, so that they surely overlap.
PROGRAM = """
    import glob, os, sys, time, pyxphi
    open(f"arrived-{os.getpid()}", "w").close()
    with pyxphi.region(os.environ.get("LABEL", "work")):
        while len(glob.glob("arrived-*")) < int(sys.argv[1]):
            time.sleep(0.01)
        time.sleep(0.2)
"""
STEP = "SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID={job}"
TORCHRUN = "RANK={rank} WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none MASTER_ADDR=n1 MASTER_PORT={job}"
# What each launcher sets for a rank of a job of two, and the name that pyxphi has for it.
KNOWN = [
    ("Slurm", STEP),
    ("Slurm", STEP + " PMI_RANK={rank} PMI_SIZE=2 PMI_JOBID=7.{job}"),
    ("Slurm", STEP + " PMIX_RANK={rank} PMIX_NAMESPACE=slurm.pmix.7.{job} SLURM_PTY_PORT=4000"),
    ("Slurm", STEP + " PALS_RANKID={rank} PALS_APID={job}"),
    ("PALS", "PALS_RANKID={rank} PMIX_RANK={rank} PALS_APID={job}"),
    ("PALS", "PALS_RANKID={rank} PMI_RANK={rank} PMI_SIZE=2 PALS_APID={job}"),
    ("Flux", "FLUX_TASK_RANK={rank} FLUX_JOB_SIZE=2 FLUX_JOB_ID=ƒ{job}"),
    ("Flux", "PMI_RANK={rank} PMI_SIZE=2 FLUX_JOB_ID=ƒ{job}"),
    ("LSF", "JSM_NAMESPACE_RANK={rank} JSM_NAMESPACE_SIZE=2 LSB_JOBID=7 PMIX_NAMESPACE={job}"),
    ("Intel MPI", "PMI_RANK={rank} PMI_SIZE=2 I_MPI_HYDRA_UUID={job}"),
    ("Open MPI", "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE={job}"),
    ("PMIx", "PMIX_RANK={rank} PMIX_NAMESPACE={job}"),
    ("torchrun", TORCHRUN),
    ("torchrun", TORCHRUN + " SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_JOB_ID=7"),
    ("named by hand", "PYXPHI_RANK={rank} PYXPHI_SIZE=2 PYXPHI_JOB={job}"),
]


def variables(text, rank=0, job=1):
    return dict(word.split("=") for word in text.format(rank=rank, job=job).split())


@pytest.fixture
def launch_with(monkeypatch):
    def launch(text, **values):
        monkeypatch.setattr("os.environ", variables(text, **values))
        return current_launch()

    return launch


def record_together(folder, environments, *flags):
    """Returns each process's standard error. All must succeed."""
    words = (*PYXPHI, "record", *flags, write_script(folder, PROGRAM), len(environments))
    with contextlib.ExitStack() as stack:
        all_ = [
            stack.enter_context(started(*words, env=MODEL | env, cwd=folder))
            for env in environments
        ]
        errors = [process.communicate(timeout=100)[1] for process in all_]
        assert [process.returncode for process in all_] == [0] * len(all_), errors
    return errors


def assert_one_run_of_two_ranks(folder, label="work"):
    summary = pyxphi.load(folder).summary()
    assert (summary["ranks"], summary["nodes"], summary["complete"]) == (2, 1, True)
    assert {name: region["calls"] for name, region in summary["regions"].items()} == {label: 2}
    assert summary["energy"]["total_j"] == pytest.approx(IDLE_W * summary["window_s"], rel=0.01)


@pytest.mark.parametrize(("name", "text"), KNOWN)
def test_a_launcher_gives_the_rank_and_a_token_that_only_its_job_has(launch_with, name, text):
    seen = {}
    for job, rank in ((1, 0), (1, 1), (2, 1)):
        launch = launch_with(text, rank=rank, job=job)
        assert (launch.rank, launch.size or 2) == (rank, 2)
        seen[job, rank] = launch.identified()
    assert seen[1, 0] == seen[1, 1] != seen[2, 1]
    assert seen[1, 0][0] == name


@pytest.mark.parametrize(
    ("text", "rank", "size"),
    [
        ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_ID=7", 0, 1),  # a batch script
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 PMI_RANK=5 PMI_SIZE=6", 5, 6),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 PMI_RANK=0 PMI_SIZE=1", 1, 4),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", 0, 1),
        ("SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=2", 3, None),  # a heterogeneous step
        ("PMI_ID=2", 2, None),
        ("RANK=3", 0, 1),
        ("PMI_RANK=-1 PMI_SIZE=² RANK= WORLD_SIZE=x", 0, 1),
    ],
)
def test_partial_stale_and_foreign_variables(launch_with, text, rank, size):
    launch = launch_with(text)
    assert (launch.rank, launch.size) == (rank, size)


def test_the_launcher_tells_the_ranks_on_a_node(launch_with):
    step = STEP + " SLURM_STEP_TASKS_PER_NODE=4(x3),2 SLURM_NODEID="
    found = [launch_with(step + node).ranks_on_node for node in ("0", "2", "3", "4", "")]
    assert found == [4, 4, 2, None, None]
    assert launch_with(step + "0 PMI_RANK=0 PMI_SIZE=8 MPI_LOCALNRANKS=8").ranks_on_node == 8


@pytest.mark.multirank
def test_the_innermost_launcher_wins_over_what_a_container_sets_for_all(tmp_path):
    words = (*PYXPHI, "record", "-o", "run", write_script(tmp_path, PROGRAM), 2)
    run(*mpirun(2), *words, env=MODEL | {"RANK": 5, "WORLD_SIZE": 8}, cwd=tmp_path)
    assert_one_run_of_two_ranks(tmp_path / "run")


@pytest.mark.parametrize("name", ["PALS", "Flux", "Intel MPI"])
def test_two_jobs_at_once_get_a_folder_each(tmp_path, name):
    text = next(text for each, text in KNOWN if each == name)
    ranks = ((1, 0), (2, 1), (2, 0), (1, 1))
    record_together(tmp_path, [variables(text, r, job) | {"LABEL": job} for job, r in ranks])
    folders = [path for path in (tmp_path / "pyxphi-runs").iterdir() if path.is_dir()]
    labels = [pyxphi.load(folder).profile().index[0] for folder in folders]
    assert sorted(labels) == ["1", "2"]
    for folder, label in zip(folders, labels, strict=True):
        assert_one_run_of_two_ranks(folder, label)


@pytest.mark.parametrize("flags", [(), ("-o", "run")])
def test_a_rank_with_no_size_and_no_job_id_is_enough(tmp_path, flags):
    errors = record_together(tmp_path, [{"PMI_ID": 1}, {"PMI_ID": 0}], *flags)
    assert "warning" not in "".join(errors)
    (first_log,) = tmp_path.rglob("rank-00000.h5")
    assert_one_run_of_two_ranks(first_log.parent)


def test_another_job_is_refused_a_folder_in_use(tmp_path):
    script = write_script(tmp_path, "import time; print(flush=True); time.sleep(99)")
    words = (*PYXPHI, "record", "-o", "run", script)
    with started(*words, env=variables(STEP), cwd=tmp_path) as first:
        first.stdout.readline()
        for rank in (0, 1):
            run(*words, env=variables(STEP, rank, job=2), cwd=tmp_path, status=2)
    assert sorted(path.name for path in (tmp_path / "run").glob("[!.]*")) == [
        "rank-00000.h5",
        "rank-00000.journal",
    ]


@pytest.mark.parametrize("inherited", ["", STEP])
def test_an_unknown_launcher_runs_on_with_a_warning(tmp_path, inherited):
    errors = record_together(tmp_path, [variables(inherited)] * 3, "-o", "run")
    assert sorted(text.count("PYXPHI_RANK") for text in errors) == [0, 1, 1]
    beside = list((tmp_path / "run").glob("beside-*"))
    assert [len(open_run(folder).ranks) for folder in beside] == [1, 1]
    assert all(folder.name in "".join(open_run(tmp_path / "run").problems) for folder in beside)


def test_an_unknown_launcher_is_noticed_by_its_rank_variable(tmp_path):
    errors = record_together(tmp_path, [{"ACME_RANK": 0}, {"ACME_RANK": 1}])
    assert ["ACME_RANK suggests a launcher" in text for text in errors] == [False, True]


def test_a_process_that_comes_after_its_twin_has_ended_runs_on(tmp_path):
    source = """
        import os, subprocess, sys, pyxphi
        if not os.environ.get("TWIN"):
            subprocess.run(sys.orig_argv, env={**os.environ, "TWIN": "1"}, check=True)
        with pyxphi.record("run") as recording:
            pass
        print(recording.folder.parent.name)
    """
    done = run(PYTHON, write_script(tmp_path, source), cwd=tmp_path)
    assert done.stdout.split() == [tmp_path.name, "run"]
    run(PYTHON, "program.py", cwd=tmp_path, status=1)


def test_an_error_is_heard_where_a_container_has_one_rank_for_all(tmp_path):
    done = run(*PYXPHI, "report", tmp_path, env={"RANK": 3, "WORLD_SIZE": 8}, status=2)
    assert "holds no run" in done.stderr


@pytest.mark.parametrize("flags", [(), ("-o", "run")])
def test_real_torchrun_gives_one_run_with_the_node_counted_once(tmp_path, flags):
    torchrun = Path(sys.executable).with_name("torchrun")
    need(torchrun.exists(), "torch is not installed")
    source = """
        import time, torch, torch.distributed as distributed, pyxphi
        distributed.init_process_group("gloo")
        with pyxphi.region("work"):
            distributed.all_reduce(ones := torch.ones(1))
        assert ones.item() == 2
        distributed.destroy_process_group()
    """
    workers = ("--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")
    words = ("--local-addr=127.0.0.1", "-m", "pyxphi", "record", *flags)
    env = MODEL | {"GLOO_SOCKET_IFNAME": "lo"}
    done = run(torchrun, *workers, *words, write_script(tmp_path, source), env=env, cwd=tmp_path)
    assert "pyxphi: warning" not in done.stderr
    (first_log,) = tmp_path.rglob("rank-00000.h5")
    assert sorted(os.listdir(first_log.parent)) == ["rank-00000.h5", "rank-00001.h5"]
    assert_one_run_of_two_ranks(first_log.parent)
    assert open_run(first_log.parent).ranks[0].log.attrs()["launcher"] == "torchrun"
    assert pyxphi.load(first_log.parent).summary()["pop"]["parallel_efficiency"] is None


def test_the_manual_has_a_row_for_each_launcher():
    rows = re.findall(r"^\| (.*?) \|", (PROJECT_ROOT / "docs/clusters.md").read_text(), re.M)
    assert {launcher.name.lower() for launcher in LAUNCHERS} <= set(map(str.lower, rows))
