import itertools
from collections import Counter

from pyxphi.experiment.plan.definition import Plan
from pyxphi.experiment.search.schedule import schedule_for
from tests.support.sweeps import executions_of


def test_each_round_is_shuffled_anew_and_a_resumed_grid_keeps_its_order():
    schedule = schedule_for(Plan(["solver"], space={"x": list(range(8))}), "grid")
    order = [step.config["x"] for step in schedule.steps([])]
    rounds = [order[start : start + 8] for start in (0, 8, 16)]
    assert Counter(order) == dict.fromkeys(range(8), 3)
    assert all(sorted(each) == list(range(8)) != each for each in rounds)
    assert all(one != other for one, other in itertools.combinations(rounds, 2))
    done = executions_of([({"x": x}, [(1, 1)]) for x in order[:11]])
    assert [step.config["x"] for step in schedule.steps(done)] == order[11:]
