"""Energy totals and baselines: of a run, of a window, and across gaps in the readings."""

import numpy as np
import pytest

from tests.support.attribution import (
    CARD,
    RAPL,
    assert_adds_up,
    assert_holds,
    energy_of,
    looped,
    on,
    sampled,
)
from tests.support.phases import (
    IDLE_W,
    Loop,
    idle_windows,
    power_log,
    scripted,
    watch,
)
from tests.support.synthetic import write_rank


def test_a_gap_is_shown_and_not_filled(tmp_path):
    power = sampled((0, 10, 60), (10, 12, 160), sensor=CARD, length_s=14)
    ((table, rows),) = power["tables"].items()
    time_s = rows["time_ns"] / 1e9
    power["tables"][table] = rows[
        ~((time_s > 4) & (time_s < 4.5) | (time_s > 10.3) & (time_s < 11.7))
    ]
    write_rank(tmp_path, regions=[("long", 0, 10), ("lost", 10, 12), ("whole", 12, 14)], **power)
    energy = energy_of(tmp_path)
    long, lost, whole = (on(energy)[name] for name in ("long", "lost", "whole"))
    assert long["gap_s"] == pytest.approx(0.5, abs=0.03)
    assert long["energy_j"] == pytest.approx(950, rel=0.01)
    assert long["high_j"] > 1000
    assert lost["method"] == "unresolved"
    assert "no power samples" in lost["reason"]
    assert lost["high_j"] >= 400
    assert whole["gap_s"] == 0
    assert_adds_up(energy)


def test_readings_that_stop_just_before_the_end_leave_no_gap(tmp_path):
    """As in a killed run. The totals continue the last power, and the regions must agree."""
    power = sampled((0, 2, 100))
    ((table, rows),) = power["tables"].items()
    power["tables"][table] = rows[(rows["time_ns"] > 2e6) & (rows["time_ns"] < 1.995e9)]
    write_rank(tmp_path, regions=[("work", 0, 2)], **power)
    work = on(energy_of(tmp_path))["work"]
    assert work["gap_s"] == 0
    assert_holds(work, 2 * (100 + IDLE_W), 0.003)


def test_idle_windows_part_baseline_from_dynamic_energy(tmp_path):
    power = sampled((0, 3, 110))
    power["attrs"] |= idle_windows(3, 2)
    write_rank(tmp_path, regions=[("work", 0, 3)], **power)
    energy = energy_of(tmp_path)
    work = on(energy)["work"]
    assert energy["balance"]["host"]["baseline_w"] == pytest.approx(IDLE_W, rel=0.002)
    assert work["baseline_j"] == pytest.approx(3 * IDLE_W, rel=0.002)
    assert work["dynamic_j"] == pytest.approx(330, rel=0.003)
    assert work["dynamic_low_j"] <= 330 <= work["dynamic_high_j"]


def test_without_idle_windows_there_is_no_baseline(tmp_path):
    write_rank(tmp_path, regions=[("work", 0, 1)], **sampled((0, 1, 110)))
    work = on(energy_of(tmp_path))["work"]
    assert (work["baseline_j"], work["dynamic_j"]) == (None, None)


def test_a_window_keeps_only_the_calls_inside_it(tmp_path):
    regions = [("force", 0, 1), ("loop", 1, 5), ("force", 2, 4), ("output", 5, 6)]
    write_rank(tmp_path, regions=regions, **sampled((0, 1, 60), (2, 4, 160), length_s=6))
    energy = energy_of(tmp_path, "loop")
    assert set(energy["regions"]) == {"loop", "force"}
    assert_holds(on(energy)["force"], 400, 0.003)
    assert on(energy)["loop"]["energy_j"] == pytest.approx(energy["total_j"])


def test_the_totals_of_a_window_of_short_pieces_are_fitted(tmp_path):
    truth_j = looped(tmp_path, Loop(seconds=15), CARD)
    energy = energy_of(tmp_path, "phase1")
    assert energy["total_j"] == pytest.approx(truth_j["phase1"], rel=0.04)
    assert energy["sensors"][0]["energy_j"] == energy["host_j"] == energy["total_j"]
    assert list(energy["regions"]) == ["phase1"]


def test_the_totals_of_an_unresolved_window_are_unavailable(tmp_path):
    looped(tmp_path, Loop(lengths_ms=(7, 3), watts=(200, 60), jitter=0, seconds=5), CARD)
    energy = energy_of(tmp_path, "phase1")
    assert energy["total_j"] is energy["host_j"] is None
    assert "unresolved" in energy["reason"]


def test_a_run_without_sensors_has_no_regions(tmp_path):
    write_rank(tmp_path, regions=[("work", 0, 1)])
    energy = energy_of(tmp_path)
    assert (energy["regions"], energy["balance"], energy["total_j"]) == ({}, {}, None)


def test_the_total_says_what_it_covers(tmp_path):
    program, rng = scripted((0, 1, 100)), np.random.default_rng(0)
    traces = [watch(RAPL, program, rng, name=covers, covers=covers) for covers in ("cpu", "memory")]
    write_rank(tmp_path, end_s=1, **power_log(traces))
    assert energy_of(tmp_path)["covers"] == "CPU packages and DRAM"


def test_the_total_of_one_brief_piece_is_the_meters_power_at_that_time(tmp_path):
    power = sampled((1, 2, 100), sensor=CARD, length_s=4)
    write_rank(tmp_path, regions=[("brief", 1.5, 1.501)], end_s=4, **power)
    assert energy_of(tmp_path, "brief")["sensors"][0]["mean_w"] == pytest.approx(140, rel=0.01)
