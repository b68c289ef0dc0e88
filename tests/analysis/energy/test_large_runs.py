"""Joules by region in runs that are too long, or have too many regions, to be fitted in full."""

import pytest

import pyxphi
from pyxphi.analysis.energy import activity, by_node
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
    steps_of,
)
from tests.support.phases import (
    IDLE_W,
    SENSORS,
    Loop,
)
from tests.support.synthetic import write_rank


def test_hundreds_of_regions_are_each_integrated(tmp_path):
    regions = [(f"part{n}", n / 5, (n + 1) / 5) for n in range(200)]
    extra_w = {name: 20 + 37 * n % 150 for n, (name, *_) in enumerate(regions)}
    write_rank(tmp_path, regions=regions, **sampled(*drawing(regions, **extra_w)))
    energy = energy_of(tmp_path)
    for name, figure in on(energy).items():
        assert_holds(figure, (IDLE_W + extra_w[name]) / 5, 0.03, "integrated")


def test_a_thousand_brief_regions_are_unresolved_and_listed_together_once(tmp_path):
    regions = [("all", 0, 1), *((f"part{n}", n / 1e3, (n + 0.9) / 1e3) for n in range(1000))]
    write_rank(tmp_path, regions=regions, **sampled((0, 1, 100)))
    figures = on(pyxphi.load(tmp_path).summary()["energy"])
    assert_holds(figures.pop("all"), 100 + IDLE_W, 0.005)
    assert all("below resolution" in figure["reason"] for figure in figures.values())
    joint = figures["part999"]["joint"]
    members = figures[joint["listed_under"]]["joint"]["regions"]
    assert {"all", "part999"} <= set(members)
    assert_holds(joint, (100 + IDLE_W) * (1 - 0.0009 * (len(regions) - len(members))), 0.01)
    assert sum(len(figure["joint"]["regions"] or ()) for figure in figures.values()) < 50_000


def test_paths_beyond_the_limit_count_as_their_parent(tmp_path, monkeypatch):
    monkeypatch.setattr(by_node, "MOST_STATES", 3)
    regions = [("outer", 0, 3), ("big", 0, 2), ("small", 2.1, 2.3), ("smaller", 2.5, 2.6)]
    write_rank(tmp_path, regions=regions, **sampled((0, 2, 100), (2.1, 2.3, 150), length_s=3))
    energy = energy_of(tmp_path)
    assert_holds(on(energy)["outer"], 3 * IDLE_W + 230, 0.003, "integrated")
    small = on(energy)["small"]
    assert small["method"] == "unresolved"
    assert small["low_j"] <= 0.2 * 190 <= small["high_j"]
    assert small["joint"]["regions"] == ["outer", "small", "smaller"]
    assert_adds_up(energy)


@pytest.mark.parametrize("sensor", [RAPL, CARD], ids=["host", "card"])
def test_a_run_too_long_for_memory_is_fitted_on_excerpts(tmp_path, monkeypatch, sensor):
    monkeypatch.setattr(activity, "_MOST_ENTRIES", 2_000_000)
    truth_j = looped(tmp_path, Loop(seconds=120), sensor)
    energy = energy_of(tmp_path)
    for name, true_j in truth_j.items():
        assert_holds(on(energy)[name], true_j, 0.05)
    assert_adds_up(energy)


@pytest.mark.parametrize("lengths_ms", [(20, 6, 4), (200, 60, 40), (900, 200, 100)])
@pytest.mark.parametrize("sensor", ["counter, 1 ms", "50 ms mean, whole watts", "1 s average"])
def test_a_long_run_holds_whether_its_calls_are_shorter_than_a_bin_or_longer(
    tmp_path, sensor, lengths_ms
):
    """Over 25 minutes a bin lasts 66 ms, and a cell between the excerpts 17 ms."""
    truth_j = looped(tmp_path, Loop(lengths_ms, (200, 120, 90), 1500), SENSORS[sensor])
    energy = energy_of(tmp_path)
    for name, true_j in truth_j.items():
        assert on(energy)[name]["low_j"] <= true_j <= on(energy)[name]["high_j"]
    if (SENSORS[sensor].window_ms or 0) < 10 * sum(lengths_ms):
        assert_holds(on(energy)["phase0"], truth_j["phase0"], 0.02)
    assert_adds_up(energy)


@pytest.mark.parametrize("sensor", [RAPL, CARD], ids=["host", "card"])
def test_a_single_call_between_the_excerpts_of_a_long_run_is_resolved(tmp_path, sensor):
    regions = steps_of(11_000, ("force", 0.02), ("halo", 0.01))
    regions += [("write", regions[-1][2], regions[-1][2] + 1)]
    regions += steps_of(39_000, ("force", 0.02), ("halo", 0.01), begin_s=regions[-1][2])
    power = sampled(*drawing(regions, force=150, halo=70, write=20), sensor=sensor)
    write_rank(tmp_path, regions=regions, **power)
    assert_holds(on(energy_of(tmp_path))["write"], IDLE_W + 20, 0.03)
