"""Joules by sampled function, against the power that the program was given."""

import numpy as np
import pytest

from tests.support.sampled_phases import record_functions
from tests.support.sampled_study import PROGRAMS, study_case

COUNTER = ["counter, 1 ms"]


@pytest.mark.alone
@pytest.mark.repeats_on_stall(limit_ms=5)
def test_an_unmarked_c_program_on_a_simulated_node(tmp_path):
    energy, truth_j = record_functions(tmp_path, seconds=6)
    misses = 0
    for name, true_j in truth_j.items():
        found = energy["functions"][name]["host"]
        assert found["energy_j"] == pytest.approx(true_j, rel=0.05)
        assert found["high_j"] - found["low_j"] < 0.2 * true_j
        misses += not found["low_j"] <= true_j <= found["high_j"]
    # One of three 95 % intervals may miss in a live run. The seeded study below counts how often.
    assert misses <= 1


@pytest.mark.parametrize("seed", range(3))
def test_calls_of_5_to_15_ms_are_within_5_percent(tmp_path, seed):
    outcomes = study_case(tmp_path, "calls of 5 to 15 ms", seed, COUNTER)
    assert [each.error for each in outcomes] == pytest.approx([0, 0, 0], abs=0.05)


def test_the_intervals_and_bounds_hold_for_every_kind_of_loop(tmp_path):
    outcomes = [
        outcome
        for number, program in enumerate(PROGRAMS)
        for outcome in study_case(tmp_path / str(number), program, 0, COUNTER)
    ]
    assert np.mean([each.is_covered for each in outcomes]) >= 0.93
    errors = [abs(each.error) for each in outcomes if each.error is not None]
    assert len(errors) >= len(outcomes) / 2
    assert max(errors) < 0.1


def test_with_too_few_samples_there_are_bounds_alone(tmp_path):
    """At 49 Hz most calls are missed."""
    outcomes = [
        outcome
        for seed in range(10)
        for outcome in study_case(tmp_path / str(seed), "calls of 5 to 15 ms", seed, COUNTER, hz=49)
    ]
    assert [each.error for each in outcomes] == [None] * 30
    assert np.mean([each.is_covered for each in outcomes]) >= 0.93
