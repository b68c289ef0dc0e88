from dataclasses import replace

import pytest

from pyxphi.experiment.controls.knobs import Setting
from pyxphi.experiment.execution.measurement import measured
from pyxphi.experiment.execution.task import Held, Outcome, Task
from tests.support.pages import steady_sensor
from tests.support.phases import power_log
from tests.support.sweeps import executions_of
from tests.support.synthetic import write_rank

(EXECUTION,) = executions_of([({}, [(1, 1)])])


def test_an_execution_that_lacks_an_accelerators_energy_says_so(tmp_path):
    power = power_log([steady_sensor(120, end_s=2)])
    power["attrs"].setdefault("/", {})["power_unread"] = ["gpu0"]
    write_rank(tmp_path, regions=[("loop", 0, 2)], **power)
    execution = measured(EXECUTION, tmp_path, "loop", Task("local"), Outcome())
    assert (execution.energy_j, execution.source) == (pytest.approx(240), "measured")
    assert "could not be read: gpu0" in " ".join(execution.energy_lacks)


def test_ranks_that_another_mpis_launcher_started_give_no_figures(tmp_path):
    write_rank(tmp_path, end_s=1, attrs={"/": {"launch_problem": "MPI has 1 rank"}})
    execution = measured(EXECUTION, tmp_path, None, Task("local"), Outcome())
    assert (execution.status, execution.reason[-14:]) == ("failed", "MPI has 1 rank")


@pytest.mark.parametrize(
    ("name", "value", "devices", "gpu", "reason"),
    [
        ("host_power_cap_w", 115, ["package-0"], "GPU-1", None),
        ("host_power_cap_w", 100, ["package-0"], None, "package-0 on node0 drew 120 W under a cap"),
        ("gpu_power_cap_w", 300, ["GPU-1"], "GPU-1", None),
        ("gpu_power_cap_w", 200, ["GPU-1"], "GPU-1", "GPU-1 on node0 drew 300 W under a cap"),
        ("gpu_clock_mhz", 210, ["GPU-1"], "GPU-1", None),
        ("gpu_clock_mhz", 210, ["GPU-1"], "GPU-2", "GPU-2 on node0, whose gpu_clock_mhz was not"),
        ("gpu_power_cap_w", 300, ["GPU-1"], None, "no sensor measured the GPUs"),
    ],
)
def test_the_logs_must_bear_a_setting_out(tmp_path, name, value, devices, gpu, reason):
    card = replace(steady_sensor(300, end_s=2), name="card", covers="accelerator", device=gpu)
    sensors = [steady_sensor(120, end_s=2), *[card] * bool(gpu)]
    write_rank(tmp_path, regions=[("loop", 0, 2)], **power_log(sensors))
    task = Task("local", settings=[Setting(name, value)])
    outcome = Outcome(held={name: Held("any", value, {"node0": devices})}, fixed_nodes=["node0"])
    execution = measured(replace(EXECUTION, energy_j=None), tmp_path, "loop", task, outcome)
    assert execution.energy_j == (None if reason else pytest.approx(840))
    assert reason in execution.reason if reason else execution.reason is None
