import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pyxphi.experiment.execution.measurement import measured
from pyxphi.experiment.execution.task import Outcome, Task
from pyxphi.experiment.plan.definition import Plan
from pyxphi.experiment.results import summarise
from pyxphi.experiment.search.intervals import estimates
from pyxphi.experiment.search.schedule import schedule_for
from tests.support.pages import steady_sensor
from tests.support.phases import power_log
from tests.support.sweeps import executions_of
from tests.support.synthetic import write_rank

PLAN = Plan(["solver"], system="here", space={"x": [1, 2, 3, 4]})


def around(time_s, energy_j, scatter=0.001):
    return [(time_s * factor, energy_j * factor) for factor in (1 - scatter, 1, 1 + scatter)]


TRADE_OFF = executions_of(
    zip(
        [{"x": x} for x in (1, 2, 3, 4)],
        [around(20, 100), around(11, 120), around(10, 200), around(15, 150)],
        strict=True,
    )
)


def test_each_objective_has_its_own_optimum_and_the_front_holds_the_undominated():
    results = summarise(PLAN, "grid", TRADE_OFF)
    (best,) = results["best"]
    assert (best["static"], best["config"]) == ({}, {"x": 1})
    assert (best["energy_j"], best["time_s"]) == pytest.approx((100, 20))
    winners = {name: optimum["config"]["x"] for name, optimum in best["optima"].items()}
    assert winners == {"energy": 1, "edp": 2, "time": 3}
    assert all(optimum["clear_winner"] for optimum in best["optima"].values())
    assert [row["pareto"] for row in results["configurations"]] == [True, True, True, False]
    assert results["notices"] == []


@pytest.mark.parametrize(("percent", "winner"), [(0, 3), (10, 2), (99, 2), (100, 1)])
def test_the_limit_on_slow_down(percent, winner):
    results = summarise(replace(PLAN, max_slowdown_percent=percent), "grid", TRADE_OFF)
    assert results["best"][0]["config"] == {"x": winner}


@pytest.mark.parametrize(("percent", "rivals"), [(95, []), (99.9, [{"x": 1}])])
def test_a_cheaper_configuration_that_may_keep_to_the_limit_is_a_rival(percent, rivals):
    results = summarise(replace(PLAN, max_slowdown_percent=percent), "grid", TRADE_OFF)
    optimum = results["best"][0]["optima"]["energy"]
    assert (optimum["config"], optimum["rivals"]) == ({"x": 2}, rivals)
    assert optimum["clear_winner"] == (not rivals)


def test_overlapping_intervals_give_no_clear_winner():
    samples = [({"x": x}, around(1, joules, 0.02)) for x, joules in [(1, 103), (2, 100), (3, 130)]]
    optimum = summarise(PLAN, "grid", executions_of(samples))["best"][0]["optima"]["energy"]
    assert (optimum["config"], optimum["clear_winner"]) == ({"x": 2}, False)
    assert optimum["rivals"] == [{"x": 1}]


def test_the_best_of_a_part_of_the_space_is_no_clear_winner():
    optimum = summarise(PLAN, "grid", TRADE_OFF[:6])["best"][0]["optima"]["time"]
    assert (optimum["rivals"], optimum["whole_space"], optimum["clear_winner"]) == (
        [],
        False,
        False,
    )


def test_single_executions_give_no_interval_and_no_clear_winner():
    samples = [({"x": 1}, [(1, 10)]), ({"x": 2}, [(1, 500)])]
    optimum = summarise(PLAN, "grid", executions_of(samples))["best"][0]["optima"]["energy"]
    assert (optimum["energy_low_j"], optimum["clear_winner"]) == (None, False)


def test_missing_energy_is_null_and_never_the_cheapest():
    samples = [({"x": 1}, [(1, None)]), ({"x": 2}, [(2, 50)]), ({"x": 3}, [None])]
    results = summarise(PLAN, "grid", executions_of(samples))
    assert [row["energy_j"] for row in results["configurations"]] == [None, 50, None]
    assert results["best"][0]["config"] == {"x": 2}
    assert results["best"][0]["optima"]["time"]["config"] == {"x": 1}
    assert (results["executions"], results["failed"], results["remaining"]) == (3, 1, 9)


def test_one_modelled_execution_makes_the_first_notice():
    results = summarise(PLAN, "grid", [*TRADE_OFF[1:], replace(TRADE_OFF[0], source="modelled")])
    assert "modelled power" in results["notices"][0]
    assert "the two do not compare" in results["notices"][1]
    assert results["source"] == results["best"][0]["source"] == "modelled"


def test_an_optimum_that_lacks_an_accelerators_energy_says_so(tmp_path):
    power = power_log([steady_sensor(120, end_s=2)])
    power["attrs"].setdefault("/", {})["power_unread"] = ["gpu0"]
    write_rank(tmp_path, regions=[("loop", 0, 2)], **power)
    execution = measured(TRADE_OFF[0], tmp_path, "loop", Task("local"), Outcome())
    assert (execution.energy_j, execution.source) == (pytest.approx(240), "measured")
    notice = summarise(PLAN, "grid", [execution])["notices"][0]
    assert "1 of 1 executions is too low" in notice
    assert "could not be read: gpu0" in notice


def test_ranks_that_another_mpis_launcher_started_give_no_figures(tmp_path):
    write_rank(tmp_path, end_s=1, attrs={"/": {"launch_problem": "MPI has 1 rank"}})
    execution = measured(TRADE_OFF[0], tmp_path, None, Task("local"), Outcome())
    assert (execution.status, execution.reason[-14:]) == ("failed", "MPI has 1 rank")


def test_an_interval_is_students():
    sample = [9.0, 10.0, 12.5, 10.2]
    (estimate,) = estimates([sample])
    expected = stats.ttest_1samp(sample, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_intervals_cover_the_truth_also_where_they_borrow_their_scatter():
    random = np.random.default_rng(0)
    shapes = [(10, 1), (200, 2), (50, 3), (1, 5)]
    covered = [
        [
            estimate.low <= truth <= estimate.high
            for estimate, (truth, _) in zip(
                estimates([list(random.normal(t, 0.03 * t, n)) for t, n in shapes]),
                shapes,
                strict=True,
            )
        ]
        for _ in range(1000)
    ]
    assert np.all(np.abs(np.mean(covered, axis=0) - 0.955) < 0.03)


def test_each_round_is_shuffled_anew_and_a_resumed_grid_keeps_its_order():
    schedule = schedule_for(replace(PLAN, space={"x": list(range(8))}), "grid")
    order = [step.config["x"] for step in schedule.steps([])]
    rounds = [order[start : start + 8] for start in (0, 8, 16)]
    assert Counter(order) == dict.fromkeys(range(8), 3)
    assert all(sorted(each) == list(range(8)) != each for each in rounds)
    assert all(one != other for one, other in itertools.combinations(rounds, 2))
    done = executions_of([({"x": x}, [(1, 1)]) for x in order[:11]])
    assert [step.config["x"] for step in schedule.steps(done)] == order[11:]
