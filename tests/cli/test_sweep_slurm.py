import json
import os
import signal

import pytest

from tests.support.cpufreq_tree import add_cpufreq, settings
from tests.support.launch import PYTHON, PYXPHI, run, started, write_script
from tests.support.needs import PROJECT_ROOT
from tests.support.slurm import NODES, slurm_cluster
from tests.support.sweeps import calls, is_alive, sweep_json, sweep_words, wait_for, write_plan

PROGRAM = """
    import json, os, pathlib, socket, sys, time
    import pyxphi

    here = pathlib.Path(__file__).parent
    cpus = pathlib.Path("/sys/devices/system/cpu/cpufreq")
    speeds = sorted({path.read_text().strip() for path in cpus.glob("*/scaling_m??_freq")})
    seen = {"node": socket.gethostname(), "speeds": speeds, "pid": os.getpid()}
    with open(here / "calls", "a") as calls:
        calls.write(json.dumps(seen) + "\\n")
    time.sleep(float(sys.argv[1]))
    with pyxphi.record():
        time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as running:
        yield running


@pytest.fixture
def env(cluster, tmp_path):
    cluster.wait_until_idle()
    path = os.pathsep.join([os.path.dirname(PYTHON), os.environ["PATH"]])
    return cluster.env | {
        "XDG_STATE_HOME": tmp_path / "state",
        "PATH": path,
        "PYTHONPATH": PROJECT_ROOT,
    }


def test_the_papers_experiment_runs_as_batch_jobs_with_slurm_setting_the_frequency(
    cluster, env, tmp_path
):
    text = (PROJECT_ROOT / "docs/examples/paper-sweep.toml").read_text()
    for old, new in {
        "repeats = 3": "repeats = 1",
        "mpirun": "mpirun -ppn {devices_per_node}",
        "nodes = [1]": "nodes = [2]",
        "n = [8, 12]": "n = [8]",
        "device_cores = [1, 2]": "device_cores = [1]",
        "# host_frequency_ghz = [1.2, 1.6, 2.0]": "host_frequency_ghz = [1.6]",
    }.items():
        text = text.replace(old, new, 1)
    plan = tmp_path / "100%j and a space" / "plan.toml"
    plan.parent.mkdir()
    plan.write_text(text)
    before = [settings(cluster.sysfs(node)) for node in NODES]
    (execution,) = sweep_json(plan, "--launcher", "slurm", env=env)["runs"]
    assert (execution["launcher"], execution["frequency_method"]) == ("sbatch", "slurm")
    assert execution["node_names"] == list(NODES)
    assert execution["energy_j"] > 0
    cluster.wait_until_idle()
    assert [settings(cluster.sysfs(node)) for node in NODES] == before


def test_the_job_example_uses_part_of_its_allocation(cluster, env, tmp_path):
    command = ["srun", "--ntasks={nodes}", PYTHON, write_script(tmp_path, PROGRAM), 0]
    plan = write_plan(
        tmp_path, command, static={"nodes": [1, 2]}, space={"host_frequency_ghz": [1.2]}
    )
    job = [PROJECT_ROOT / "scripts/sweep.sbatch", plan, "-o", tmp_path / "sweep"]
    run("sbatch", "--nodes=2", *job, env=env, cwd=tmp_path)
    cluster.wait_until_idle()
    output = next(tmp_path.glob("pyxphi-sweep-*.out")).read_text()
    runs = json.loads((tmp_path / "sweep/results.json").read_text())["runs"]
    used = {each["static"]["nodes"]: each["node_names"] for each in runs}
    assert used == {1: ["node1"], 2: ["node1", "node2"]}, output
    assert {each["launcher"] for each in runs} == {"srun"}
    assert [call["speeds"] for call in calls(tmp_path)] == [["1200000"]] * 3


def test_ctrl_c_cancels_the_job_and_restores_what_cpufreq_set(cluster, env, tmp_path):
    """Slurm does not touch this sysfs, as on a cluster that ignores --cpu-freq."""
    sysfs = add_cpufreq(tmp_path / "sys")
    before = settings(sysfs)
    command = [PYTHON, write_script(tmp_path, PROGRAM), 600]
    keys = {"space": {"host_frequency_ghz": [2.0]}, "env": {"PYXPHI_SYSFS": str(sysfs)}}
    with started(
        *sweep_words(write_plan(tmp_path, command, launcher="slurm", **keys)), env=env
    ) as sweep:
        (call,) = wait_for(lambda: calls(tmp_path), sweep)
        assert settings(sysfs)["cpufreq/policy0/scaling_max_freq"] == "2000000"
        assert cluster.output("squeue", "-h", "-t", "running", "-O", "OverSubscribe") == "NO"
        os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait() == 130
    assert cluster.output("squeue", "-h") == ""
    assert (settings(sysfs), is_alive(call["pid"])) == (before, False)


def test_a_job_that_slurm_would_reject_is_refused_first(env, tmp_path):
    plan = write_plan(tmp_path, ["true"], sbatch_flags=["--partition=absent"])
    refusal = run(*PYXPHI, "sweep", plan, "-o", tmp_path / "sweep", env=env, status=2).stderr
    assert "invalid partition" in refusal
    assert "sbatch_flags" in refusal
