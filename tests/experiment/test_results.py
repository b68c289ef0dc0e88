from dataclasses import replace

import pytest

from pyxphi.analysis.figure import Quality
from pyxphi.experiment.plan.definition import Plan
from pyxphi.experiment.records import Code, Notice
from pyxphi.experiment.results import summarise
from tests.support.sweeps import executions_of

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


def optima_of(executions, **settings):
    return summarise(replace(PLAN, **settings), "grid", executions).best[0].optima


def test_each_objective_has_its_own_optimum_and_the_front_holds_the_undominated():
    results = summarise(PLAN, "grid", TRADE_OFF)
    (best,) = results.best
    cheapest = best.optima["energy"].row
    assert (cheapest.figure("energy").value, cheapest.figure("time").value) == pytest.approx(
        (100, 20)
    )
    winners = {name: optimum.row.config["x"] for name, optimum in best.optima.items()}
    assert winners == {"energy": 1, "edp": 2, "time": 3}
    assert all(optimum.clear_winner for optimum in best.optima.values())
    assert [row.pareto for row in best.rows] == [True, True, True, False]
    assert results.notices == []


@pytest.mark.parametrize(("percent", "winner"), [(0, 3), (10, 2), (99, 2), (100, 1)])
def test_the_limit_on_slow_down(percent, winner):
    assert optima_of(TRADE_OFF, max_slowdown_percent=percent)["energy"].row.config == {"x": winner}


@pytest.mark.parametrize(("percent", "rivals"), [(95, []), (99.9, [{"x": 1}])])
def test_a_cheaper_configuration_that_may_keep_to_the_limit_is_a_rival(percent, rivals):
    optimum = optima_of(TRADE_OFF, max_slowdown_percent=percent)["energy"]
    assert (optimum.row.config, optimum.rivals) == ({"x": 2}, rivals)
    assert optimum.clear_winner == (not rivals)


def test_overlapping_intervals_give_no_clear_winner():
    samples = [({"x": x}, around(1, joules, 0.02)) for x, joules in [(1, 103), (2, 100), (3, 130)]]
    optimum = optima_of(executions_of(samples))["energy"]
    assert (optimum.row.config, optimum.clear_winner) == ({"x": 2}, False)
    assert optimum.rivals == [{"x": 1}]


def test_the_best_of_a_part_of_the_space_is_no_clear_winner():
    optimum = optima_of(TRADE_OFF[:6])["time"]
    assert (optimum.rivals, optimum.whole_space, optimum.clear_winner) == ([], False, False)


def test_single_executions_give_no_interval_and_no_clear_winner():
    optimum = optima_of(executions_of([({"x": 1}, [(1, 10)]), ({"x": 2}, [(1, 500)])]))["energy"]
    assert (optimum.row.estimates["energy"].low, optimum.clear_winner) == (None, False)


def test_missing_energy_is_unavailable_and_never_the_cheapest():
    samples = [({"x": 1}, [(1, None)]), ({"x": 2}, [(2, 50)]), ({"x": 3}, [None])]
    results = summarise(PLAN, "grid", executions_of(samples))
    (best,) = results.best
    assert [row.figure("energy").value for row in best.rows] == [None, 50, None]
    assert [best.optima[name].row.config["x"] for name in ("energy", "time")] == [2, 1]
    assert (len(results.runs), len(results.failures), results.remaining) == (3, 1, 9)


def test_one_modelled_execution_makes_the_first_notice():
    results = summarise(PLAN, "grid", [*TRADE_OFF[1:], replace(TRADE_OFF[0], source="modelled")])
    assert [notice.code for notice in results.notices] == [Code.MODELLED, Code.MIXED_SOURCES]
    qualities = [row.figure("energy").quality for row in results.best[0].rows]
    assert (results.source, qualities) == ("modelled", [Quality.MODELLED, 0, 0, 0])


def test_one_partial_execution_makes_its_configurations_energy_partial():
    results = summarise(PLAN, "grid", [replace(TRADE_OFF[0], energy_lacks=["A."]), *TRADE_OFF[1:]])
    assert results.notices == [Notice(Code.PARTIAL_ENERGY, 1, 12, (1, "A."))]
    qualities = [results.best[0].rows[0].figure(name).quality for name in ("energy", "edp", "time")]
    assert qualities == [Quality.PARTIAL, Quality.PARTIAL, Quality.MEASURED]


def test_a_compared_sweep_brings_its_optima_and_its_notices():
    other = summarise(replace(PLAN, system="there", region="loop"), "grid", TRADE_OFF[1:])
    results = summarise(PLAN, "grid", TRADE_OFF, [other])
    assert results.compared == other.best
    assert results.notices == [
        Notice(Code.UNFINISHED, 1, system="there"),
        Notice(Code.OTHER_SETTING, details=("region", "loop", None), system="there"),
    ]
