"""Joules by region, from logs of programs whose true power is known."""

import time
from dataclasses import replace

import pytest

import pyxphi
from tests.support.attribution import (
    CARD,
    RAPL,
    assert_adds_up,
    assert_holds,
    drawing,
    energy_of,
    looped,
    on,
    sampled,
    seconds_in,
    steps_of,
)
from tests.support.phases import (
    IDLE_W,
    SENSORS,
    Loop,
    Sensor,
)
from tests.support.synthetic import write_rank


@pytest.mark.parametrize(("sensor", "within"), [(RAPL, 0.02), (CARD, 0.05)], ids=["host", "card"])
def test_phases_shorter_than_a_reading_are_regressed(tmp_path, sensor, within):
    truth_j = looped(tmp_path, Loop(), sensor)
    energy = energy_of(tmp_path)
    for name, true_j in truth_j.items():
        assert_holds(on(energy)[name], true_j, within, "regression")
    assert_adds_up(energy)


def test_long_regions_are_integrated_and_include_their_children(tmp_path):
    regions = [("solve", 1, 7), ("hot", 2, 4), ("solve", 4.5, 6.5), ("hot", 5, 6), ("cold", 7, 8)]
    # The first call of `hot` draws more than the second, which integration must not mind.
    power = sampled((1, 7, 20), (2, 4, 140), (5, 6, 40), length_s=9)
    write_rank(tmp_path, regions=regions, end_s=9, **power)
    energy = energy_of(tmp_path)
    assert_holds(on(energy)["hot"], 2 * 200 + 100, 0.002, "integrated")
    assert_holds(on(energy)["solve"], 500 + 3 * 60, 0.002, "integrated")
    assert on(energy)["solve"]["self_energy_j"] == pytest.approx(180, rel=0.005)
    assert on(energy)["cold"]["power_w"] == pytest.approx(IDLE_W, rel=0.005)
    assert_holds(energy["balance"]["host"]["outside"], 2 * IDLE_W, 0.005, "integrated")
    assert_adds_up(energy)


def test_a_loop_that_divides_the_window_is_unresolved_but_known_jointly(tmp_path):
    loop = Loop(lengths_ms=(7, 3), watts=(200, 60), jitter=0, seconds=10, rest_s=1)
    truth_j = looped(tmp_path, loop, replace(CARD, update_ms=50.6))
    energy = energy_of(tmp_path)
    for name, figure in on(energy).items():
        assert (figure["method"], figure["energy_j"]) == ("unresolved", None)
        assert figure["low_j"] <= truth_j[name] <= figure["high_j"]
        assert figure["joint"]["regions"] == loop.names
        assert_holds(figure["joint"], sum(truth_j.values()), 0.005)
        assert "vary how long" in figure["remedy"]
    assert_adds_up(energy)


def test_a_region_shorter_than_the_refresh_is_below_resolution(tmp_path):
    """A counter that steps by 30 J every 100 ms shows 0 or 30 J for a region that took 1.5 J."""
    power = sampled((-5, 10, 300 - IDLE_W), sensor=Sensor(100, noise=0), length_s=3)
    write_rank(tmp_path, regions=[("brief", 1.234, 1.239)], end_s=3, **power)
    figure = on(energy_of(tmp_path))["brief"]
    assert (figure["method"], figure["energy_j"]) == ("unresolved", None)
    assert "below resolution" in figure["reason"]
    assert figure["low_j"] < 1.5 < figure["high_j"] < 15


def test_calls_that_stall_do_not_swap_hot_and_cold(tmp_path):
    truth_j = looped(tmp_path, Loop(fixed_work=0.5), SENSORS["25 ms of every 100 ms"])
    energy = energy_of(tmp_path)
    assert energy["sensors"][0]["response"]["power_depends_on_call_length"]
    assert_holds(on(energy)["phase0"], truth_j["phase0"], 0.03)


def test_power_that_falls_within_a_call_widens_the_intervals(tmp_path):
    truth_j = looped(tmp_path, Loop(ramp=0.15), RAPL)
    energy = energy_of(tmp_path)
    assert energy["sensors"][0]["response"]["power_changes_within_calls"]
    for name, figure in on(energy).items():
        assert figure["low_j"] <= truth_j[name] <= figure["high_j"]


def test_a_kernels_tail_does_not_take_the_joules_of_the_sleep_after_it(tmp_path):
    loop = Loop(lengths_ms=(3000, 50), watts=(220, IDLE_W), jitter=0.01, tail=0.02, seconds=90)
    truth_j = looped(tmp_path, loop, Sensor(100, 25, noise=0.002))
    sleep = on(energy_of(tmp_path))["phase1"]
    assert 0.8 * truth_j["phase1"] < sleep["low_j"] <= truth_j["phase1"] <= sleep["high_j"]


def test_a_phase_whose_power_changes_with_the_mix_of_phases_is_followed(tmp_path):
    truth_j = looped(tmp_path, Loop(mix_drift=0.25), CARD)
    for name, figure in on(energy_of(tmp_path)).items():
        assert_holds(figure, truth_j[name], 0.05)


def test_a_short_region_is_compared_with_the_unmarked_code_around_it(tmp_path):
    regions = [each for each in steps_of(200, ("mark", 0.01), ("", 0.04)) if each[0]]
    power = sampled((0, 10, 120), *drawing(regions, mark=-60), sensor=CARD, length_s=30)
    write_rank(tmp_path, regions=regions, end_s=30, **power)
    figure, true_j = on(energy_of(tmp_path))["mark"], 100 * seconds_in(regions, "mark")
    assert figure["low_j"] <= true_j <= figure["high_j"] < 2 * true_j


def test_modelled_power_is_integrated_exactly(tmp_path):
    options = {"power": "model", "model_idle_w": 100, "model_core_w": 0}
    with pyxphi.record(tmp_path / "run", **options):
        for name in ("long", "brief") * 3:
            with pyxphi.region(name):
                time.sleep(0.02 if name == "long" else 0.001)
    summary = pyxphi.load(tmp_path / "run").summary()
    for name, figure in on(summary["energy"]).items():
        assert figure["low_j"] == figure["energy_j"] == figure["high_j"]
        assert figure["energy_j"] == pytest.approx(100 * summary["regions"][name]["total_s"])
        assert figure["method"] == "integrated"
