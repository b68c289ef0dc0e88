"""Whole sweeps with [controls], on simulated cards and packages."""

import contextlib
import itertools
import json
import os
import re
import shlex
import signal

import pytest

from pyxphi.cli import main
from tests.support.launch import PYTHON, PYXPHI, run, started, write_script
from tests.support.needs import PROJECT_ROOT
from tests.support.simulated_gpus import duration_s, uuid_of
from tests.support.simulated_node import Rapl, simulated_node
from tests.support.sweeps import family_of, is_alive, sweep_words, wait_for, write_plan
from tests.support.sysfs_tree import rapl_limits

HOST_W = 60
CAP = {"gpu_power_cap_w": 200}
SOLVER = """
    import pyxphi
    from tests.support.simulated_gpus import compute

    with pyxphi.record(), pyxphi.region("loop"):
        compute(full_speed_s=0.25)
"""
# As slurmstepd does, it sets the step's GPUs to the request or to `high`, and resets them after.
SRUN = """\
    #!/bin/sh
    request=${SLURM_GPU_FREQ:-1410,memory=high}
    while [ "${1#--}" != "$1" ]; do
        case $1 in --gpu-freq=*) request=${1#*=} ;; esac
        shift
    done
    clocks() { for gpu in 0 1; do echo $1 > $STAND_IN_STATE/$gpu/application_mhz; done; }
    [ -z "$SETS_CLOCKS" ] || [ "${request#*,}" != memory=high ] || clocks ${request%,*}
    "$@"
    [ -z "$SETS_CLOCKS" ] || clocks 1410
"""


def swept(plan, capfd, status=0):
    """Sweeps in this process, which is quicker. Only the processes that it starts load NVML."""
    assert main([*map(str, sweep_words(plan, "--json")[len(PYXPHI) :])]) == status
    printed = capfd.readouterr()
    return json.loads(printed.out) if status in (0, 1) else printed.err


@pytest.mark.repeats_on_stall(limit_ms=20)
def test_the_manuals_sweep_finds_the_cards_optimum(tmp_path, gpus, monkeypatch, capfd):
    """It follows the page, but with one round and no waiting."""
    page = (PROJECT_ROOT / "docs/controls.md").read_text()
    plan, command, output = re.findall(r"^```\w*\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[:3]
    quick = "repeats = 1\ntiming = {idle_before_s = 0.1, idle_after_s = 0.1, cooldown_s = 0}\n"
    (tmp_path / "caps.toml").write_text(quick + plan)
    write_script(tmp_path, SOLVER, "solver.py")
    before = gpus.settings()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(PYTHON), prepend=":")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", uuid_of(0))
    with simulated_node(tmp_path / "sys", [Rapl(period_s=0.005)], host=HOST_W):
        assert main(shlex.split(command)[1:]) == 0
    printed = capfd.readouterr().out
    assert gpus.settings() == before

    results = json.loads((tmp_path / "runs/caps/results.json").read_text())
    # With the host's power, the least energy is at 1.5 * STATIC_W + 0.5 * HOST_W.
    assert results["best"][0]["config"] == {"gpu_power_cap_w": 180}
    assert len(results["runs"]) == 3
    for each in results["runs"]:
        cap_w = each["config"]["gpu_power_cap_w"]
        true_j = (cap_w + HOST_W) * duration_s(0.25, cap_w)
        assert each["energy_j"] == pytest.approx(true_j, rel=0.08)
        assert each["control_methods"] == {"gpu_power_cap_w": "nvml"}
    shown = [re.findall(r"Least \w+|gpu_power_cap_w=\d+", text) for text in (output, printed)]
    assert shown[0] == shown[1][: len(shown[0])] != []


@pytest.mark.parametrize("name", ["INT", "HUP"])
def test_an_interrupted_sweep_leaves_the_cap_as_it_was(tmp_path, gpus, capfd, request, name):
    number = getattr(signal, f"SIG{name}")
    handler = signal.signal(number, signal.default_int_handler)  # the tests may run under nohup
    request.addfinalizer(lambda: signal.signal(number, handler))
    before = gpus.settings()
    script = f"cat $STAND_IN_STATE/0/limit_mw; kill -{name} {os.getpid()}; exec sleep 100"
    plan = write_plan(tmp_path, ["sh", "-c", script], controls=CAP)
    assert "interrupted" in swept(plan, capfd, status=130)
    assert (tmp_path / "sweep/executions/00001/output.txt").read_text().startswith("200000\n")
    assert gpus.settings() == before


@contextlib.contextmanager
def running_sweep(tmp_path, controls):
    """A sweep in its first execution, which does not end by itself."""
    command = ["sh", "-c", f"echo > {tmp_path}/running; exec sleep 600"]
    with started(*sweep_words(write_plan(tmp_path, command, controls=controls))) as sweep:
        wait_for((tmp_path / "running").exists, sweep)
        yield sweep


def signal_while_suspended(process_ids, number):
    """None of them acts before the rest, and any of a process's threads may get the signal."""
    for each, process_id in itertools.product(
        (signal.SIGSTOP, number, signal.SIGCONT), process_ids
    ):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process_id, each)


def test_a_suspended_sweep_that_is_told_to_end_leaves_the_cap_as_it_was(tmp_path, gpus):
    before = gpus.settings()
    with running_sweep(tmp_path, CAP) as sweep:
        assert gpus.each("limit_mw") == [200_000, 200_000, 350_000]
        signal_while_suspended([sweep.pid], signal.SIGTERM)
        assert sweep.wait(60) == 130
    assert gpus.settings() == before


def test_the_next_start_restores_every_knob_after_a_kill(tmp_path, gpus):
    def settings():
        limit_uw = int((zone / "constraint_0_power_limit_uw").read_text())
        return gpus.settings() | {"package_uw": limit_uw}

    zone = rapl_limits(tmp_path / "sys", "intel-rapl:0", "package-0")
    gpus.set(1, application_mhz=0)
    before = settings()
    with running_sweep(tmp_path, CAP | {"host_power_cap_w": 90, "gpu_clock_mhz": 900}) as sweep:
        victims = family_of(sweep.pid)
        signal_while_suspended(victims, signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, victims)))
    assert all(now != before[name] for name, now in settings().items())
    printed = run(*sweep_words(tmp_path / "plan.toml", "--report-only")).stderr
    assert (printed.count("after a killed sweep"), settings()) == (5, before)


def test_a_failed_command_leaves_the_cap_as_it_was(tmp_path, gpus, capfd):
    before = gpus.settings()
    command = ["sh", "-c", "cat $STAND_IN_STATE/0/limit_mw; echo {gpu_power_cap_w}; exit 3"]
    plan = write_plan(tmp_path, command, controls=CAP)
    (failed,) = swept(plan, capfd, status=1)["runs"]
    assert (failed["status"], failed["output_tail"]) == ("failed", ["200000", "200"])
    assert gpus.settings() == before


def test_a_placeholder_named_like_a_knob_sets_nothing(tmp_path, gpus, capfd):
    before = gpus.files()
    plan = write_plan(tmp_path, ["echo", "{gpu_power_cap_w}"], space={"gpu_power_cap_w": [200]})
    assert swept(plan, capfd, status=1)["runs"][0]["output_tail"] == ["200"]
    assert gpus.files() == before


def test_without_permission_for_one_of_the_plans_gpus_nothing_runs(tmp_path, gpus, capfd):
    gpus.set(1, is_denied=1)
    before = gpus.settings()
    keys = {"space": {"gpu": [uuid_of(0), uuid_of(1)]}, "env": {"CUDA_VISIBLE_DEVICES": "{gpu}"}}
    plan = write_plan(tmp_path, ["true"], controls=CAP, **keys)
    assert re.search("gpu_power_cap_w cannot be set: .*run as root", swept(plan, capfd, status=2))
    assert (gpus.settings(), (tmp_path / "sweep/executions").exists()) == (before, False)


@pytest.fixture
def slurm_plan(tmp_path, gpus, monkeypatch):
    """A plan for a user without root, in an allocation of this node."""
    write_script(tmp_path, SRUN, "srun").chmod(0o755)
    write_script(tmp_path, "#!/bin/sh\necho localhost", "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "localhost")
    for gpu in (0, 1):
        gpus.set(gpu, is_denied=1, is_idle=1)
    command = f"cat $STAND_IN_STATE/1/application_mhz; {shlex.join(PYXPHI)} record true"
    return write_plan(tmp_path, ["srun", "sh", "-c", command], controls={"gpu_clock_mhz": 900})


def test_slurm_sets_the_clock_for_the_commands_own_step(slurm_plan, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("SETS_CLOCKS", "yes")
    (execution,) = swept(slurm_plan, capfd)["runs"]
    assert (execution["status"], execution["control_methods"]) == ("ok", {"gpu_clock_mhz": "slurm"})
    assert (tmp_path / "sweep/executions/00001/output.txt").read_text().startswith("900\n")


def test_a_slurm_that_ignores_the_request_is_found_out(slurm_plan, capfd):
    refusal = swept(slurm_plan, capfd, status=2)
    assert re.search("--gpu-freq: .*reads back 1305 MHz.*nor directly: .*no permission", refusal)
