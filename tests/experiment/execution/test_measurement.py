import pytest

from pyxphi.experiment.execution.measurement import measured
from pyxphi.experiment.execution.task import Outcome, Task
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
