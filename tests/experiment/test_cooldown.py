import time

from pyxphi.experiment.cooldown import cool_down
from pyxphi.experiment.task import Outcome, Task


def cooled(readings, cooldown_s=600, rested_s=0):
    """Returns the outcome and the readings that were not needed."""
    task = Task(
        "local",
        cooldown_s=cooldown_s,
        cooldown_margin_percent=3,
        previous_end_epoch_s=time.time() - rested_s,
        baselines_w={"a": 100, "b": 50},
    )
    outcome, left = Outcome(), list(readings)
    cool_down(task, lambda seconds: left.pop(0), outcome)
    return outcome, left


def test_it_ends_when_every_node_is_at_its_own_baseline():
    readings = [{"a": 120, "b": 50}, {"a": 100, "b": 52}, {"a": 102, "b": 51}, {"a": 0, "b": 0}]
    outcome, left = cooled(readings)
    assert (outcome.cooldown_end, left) == ("baseline", readings[3:])


def test_without_a_sensor_it_lasts_to_the_limit():
    start_s = time.monotonic()
    outcome, _ = cooled([{"a": None}], cooldown_s=0.3)
    assert time.monotonic() - start_s > 0.29
    assert outcome.cooldown_end == "no sensor"


def test_a_new_node_rests_in_full_and_gives_its_baseline():
    outcome, _ = cooled([{"a": 100, "new": 70}], cooldown_s=0.3)
    assert (outcome.cooldown_end, outcome.baselines_w) == ("limit", {"new": 70})


def test_time_in_a_queue_counts_as_rest():
    outcome, left = cooled([{"a": 200}], rested_s=601)
    assert (outcome.cooldown_end, len(left)) == ("limit", 1)
