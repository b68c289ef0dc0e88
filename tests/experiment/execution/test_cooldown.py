from types import SimpleNamespace

import pytest

from pyxphi.experiment.execution import cooldown
from pyxphi.experiment.execution.task import Outcome, Task


@pytest.fixture(autouse=True)
def own_clock(monkeypatch):
    """It moves only while the cool-down sleeps or reads."""
    slept = []
    clock = SimpleNamespace(
        time=lambda: sum(slept), monotonic=lambda: sum(slept), sleep=slept.append
    )
    monkeypatch.setattr(cooldown, "time", clock)


def cooled(readings, cooldown_s=60, rested_s=0):
    """Returns the outcome and the readings that were not needed."""
    task = Task(
        "local",
        cooldown_s=cooldown_s,
        cooldown_margin_percent=3,
        previous_end_epoch_s=-rested_s,
        baselines_w={"a": 100, "b": 50},
    )
    outcome, left = Outcome(), list(readings)

    def read_power(seconds):
        cooldown.time.sleep(seconds)
        return left.pop(0)

    cooldown.cool_down(task, read_power, outcome)
    return outcome, left


def test_it_ends_when_every_node_is_at_its_own_baseline():
    readings = [{"a": 120, "b": 50}, {"a": 100, "b": 52}, {"a": 102, "b": 51}, {"a": 0, "b": 0}]
    outcome, left = cooled(readings)
    assert (outcome.cooldown_end, outcome.cooldown_s, left) == ("baseline", 3, readings[3:])


def test_without_a_sensor_it_lasts_to_the_limit():
    outcome, _ = cooled([{"a": None}], rested_s=10)
    assert (outcome.cooldown_end, outcome.cooldown_s) == ("no sensor", 50)


def test_a_new_node_rests_in_full_and_gives_its_baseline():
    outcome, _ = cooled([{"a": 100, "new": watts} for watts in (90, 80, 70)], cooldown_s=3)
    assert (outcome.cooldown_end, outcome.baselines_w) == ("limit", {"new": 70})


def test_time_in_a_queue_counts_as_rest():
    outcome, left = cooled([{"a": 200}], rested_s=61)
    assert (outcome.cooldown_end, len(left)) == ("limit", 1)
