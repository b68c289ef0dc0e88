"""Joules by region, from logs of programs whose true power is known."""

import time
from dataclasses import replace

import numpy as np
import pytest

import pyxphi
from pyxphi.analysis.energy import of_run
from pyxphi.analysis.energy.summary import energy_summary
from pyxphi.analysis.logs import open_run
from pyxphi.analysis.window import window_of
from pyxphi.log.calibration import Calibration
from tests.support.phases import (
    IDLE_W,
    SENSORS,
    Loop,
    Sensor,
    idle_windows,
    power_log,
    run_loop,
    scripted,
    watch,
    write_run,
)
from tests.support.synthetic import write_rank
from tests.support.synthetic_devices import GPU, KERNEL, TO_DEVICE, write_rank_with_devices

RAPL = Sensor(1, noise=0.005)
CARD = Sensor(50, 50, noise=0, whole_watts=True)


def energy_of(folder, region=None):
    logs = open_run(folder)
    return energy_summary(logs, window_of(logs, region))


def on(energy, scope="host"):
    return {name: each[scope] for name, each in energy["regions"].items()}


def looped(folder, loop, sensor, seed=0):
    rng = np.random.default_rng(seed)
    program = run_loop(loop, rng)
    write_run(folder, program, [watch(sensor, program, rng)])
    return dict(zip(loop.names, program.truth_j, strict=True))


def sampled(*steps, sensor=RAPL, length_s=None, **identity):
    """The log of a sensor on a node that draws `(start_s, end_s, watts above idle)`."""
    program = scripted(*steps, length_s=length_s)
    return power_log([watch(sensor, program, np.random.default_rng(0), **identity)])


def assert_holds(figure, true_j, within, method=None):
    assert figure["low_j"] <= true_j <= figure["high_j"]
    assert figure["energy_j"] == pytest.approx(true_j, rel=within)
    assert figure["method"] in ([method] if method else ["integrated", "regression"])


def assert_adds_up(energy, scope="host"):
    balance = energy["balance"][scope]
    own_j = [
        each["self_energy_j"] or 0 for each in (*on(energy, scope).values(), balance["outside"])
    ]
    assert sum(own_j) + balance["unresolved_j"] == pytest.approx(energy[f"{scope}_j"], rel=1e-9)


def steps_of(count, *phases, seed=0, begin_s=0.0):
    """`(name, start_s, end_s)` for a loop of `(name, seconds)`, with 20 % jitter."""
    rng = np.random.default_rng(seed)
    lengths_s = np.tile([each for _, each in phases], count) * rng.uniform(
        0.8, 1.2, count * len(phases)
    )
    edges_s = np.round(begin_s + np.append(0, np.cumsum(lengths_s)), 9)
    return list(zip([name for name, _ in phases] * count, edges_s[:-1], edges_s[1:], strict=True))


def seconds_in(regions, name):
    return sum(end_s - start_s for each, start_s, end_s, *_ in regions if each == name)


def drawing(regions, **extra_w):
    return [
        (start_s, end_s, extra_w[name]) for name, start_s, end_s, *_ in regions if name in extra_w
    ]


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


@pytest.mark.parametrize(
    "sensor",
    [
        Sensor(100, 25, delay_ms=130, announced=False),
        Sensor(100, 1000, delay_ms=40, noise=0.002, announced=False),
    ],
)
def test_an_unannounced_delay_and_window_are_found(tmp_path, sensor):
    truth_j = looped(tmp_path, Loop(lengths_ms=(60, 30), watts=(200, 70)), sensor)
    energy = energy_of(tmp_path)
    response = energy["sensors"][0]["response"]
    assert response["delay_s"] == pytest.approx(sensor.delay_ms / 1e3, abs=0.007)
    assert response["window_s"] == pytest.approx(sensor.window_ms / 1e3, abs=0.005)
    for name, true_j in truth_j.items():
        assert_holds(on(energy)[name], true_j, 0.04)


@pytest.mark.parametrize(("delay_ms", "filter_ms"), [(0, 50), (12, 50), (40, 20)])
def test_a_quick_counter_s_long_filter_is_not_taken_for_a_delay(tmp_path, delay_ms, filter_ms):
    loop = Loop(lengths_ms=(150, 100, 60), jitter=0.6, seconds=20)
    truth_j = looped(tmp_path, loop, Sensor(1, delay_ms=delay_ms, filter_ms=filter_ms))
    energy = energy_of(tmp_path)
    response = energy["sensors"][0]["response"]
    assert response["delay_s"] == pytest.approx(delay_ms / 1e3, abs=0.002)
    assert response["filter_s"] == pytest.approx(filter_ms / 1e3, rel=0.1)
    for name, true_j in truth_j.items():
        assert_holds(on(energy)[name], true_j, 0.02)


@pytest.mark.parametrize("late_ms", [4.5, 8.9, 9.7])
def test_one_mistimed_update_does_not_change_the_response(tmp_path, late_ms):
    rng = np.random.default_rng(0)
    program = run_loop(Loop(lengths_ms=(150, 100, 60), jitter=0.6, seconds=20), rng)
    trace = watch(Sensor(1, delay_ms=12, filter_ms=20), program, rng)
    trace.time_ns[1000] += round(late_ms * 1e6)  # The sampler stalls before it reads the clock.
    write_run(tmp_path, program, [trace])
    response = energy_of(tmp_path)["sensors"][0]["response"]
    assert response["delay_s"] == pytest.approx(0.012, abs=0.002)
    assert response["filter_s"] == pytest.approx(0.020, abs=0.002)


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


def test_a_rank_that_waits_is_not_charged_for_one_that_works(tmp_path):
    power = sampled((0, 4, 100), (0, 2, 100), (2, 5, 10), (4, 5, 10))
    write_rank(tmp_path, 0, size=2, regions=[("work", 0, 4), ("wait", 4, 5)], **power)
    write_rank(tmp_path, 1, size=2, regions=[("work", 0, 2), ("wait", 2, 5)])
    energy = energy_of(tmp_path)
    assert_holds(on(energy)["work"], 6 * (100 + IDLE_W / 2), 0.005)
    assert_holds(on(energy)["wait"], 4 * (10 + IDLE_W / 2), 0.01)
    assert_adds_up(energy)


@pytest.mark.parametrize("as_threads", [False, True])
def test_regions_that_only_run_side_by_side_split_equally(tmp_path, as_threads):
    power = sampled((1, 3, 160), length_s=4)
    if as_threads:
        regions = [("left", 1, 3), ("right", 1, 3, {"thread": 1})]
        write_rank(tmp_path, regions=regions, end_s=4, **power)
    else:
        write_rank(tmp_path, 0, size=2, regions=[("left", 1, 3)], end_s=4, **power)
        write_rank(tmp_path, 1, size=2, regions=[("right", 1, 3)], end_s=4)
    energy = energy_of(tmp_path)
    for figure in on(energy).values():
        assert_holds(figure, 200, 0.005, "integrated")
        assert figure["split_equally"]
    assert not energy["balance"]["host"]["outside"]["split_equally"]
    assert_adds_up(energy)


def test_threads_share_the_base_and_keep_what_they_add(tmp_path):
    regions = [("main", 1, 5), ("helper", 3, 7, {"thread": 1})]
    write_rank(tmp_path, regions=regions, end_s=8, **sampled((1, 5, 100), (3, 7, 30), length_s=8))
    energy = energy_of(tmp_path)
    assert_holds(on(energy)["main"], 4 * 100 + 3 * IDLE_W, 0.005)
    assert_holds(on(energy)["helper"], 4 * 30 + 3 * IDLE_W, 0.005)
    assert_adds_up(energy)


def test_nodes_and_sensors_add_up(tmp_path):
    rng = np.random.default_rng(0)
    regions = steps_of(150, ("hot", 0.02), ("cold", 0.01))
    nodes = 3
    for rank in range(nodes):
        program = scripted(*drawing(regions, hot=100 + 10 * rank, cold=20))
        power = power_log([watch(replace(RAPL, delay_ms=rank / 10), program, rng)])
        write_rank(tmp_path, rank, size=nodes, node=f"node{rank}", regions=regions, **power)
    energy = energy_of(tmp_path)
    hot_w = sum(IDLE_W + 100 + 10 * rank for rank in range(nodes))
    assert_holds(on(energy)["hot"], hot_w * seconds_in(regions, "hot"), 0.005)
    assert_holds(energy["sensors"][-1]["regions"]["cold"], 60 * seconds_in(regions, "cold"), 0.03)
    assert_adds_up(energy)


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


def write_asynchronous_run(folder, **identity):
    """The host launches a copy and a kernel, and waits until well after both have ended."""
    steps = steps_of(300, ("step", 0.06))
    rng = np.random.default_rng(1)
    regions, work = [], []
    for _, start_s, end_s in steps:
        regions += [
            ("launch", start_s, start_s + 1e-4, {"offload": True}),
            ("wait", start_s + 1e-4, end_s),
        ]
        copied_s, done_s = start_s + np.cumsum(rng.uniform([0.004, 0.015], [0.012, 0.03]))
        work += [(TO_DEVICE, start_s, start_s, copied_s), (KERNEL, start_s, copied_s, done_s)]
    drawn = [(start_s, end_s, 200 if what == KERNEL else 50) for what, _, start_s, end_s in work]
    power = sampled(*drawn, sensor=CARD, length_s=steps[-1][2], scope="accelerator", **identity)
    write_rank_with_devices(folder, regions=regions, work=work, **power)
    busy_j = sum((end_s - start_s) * (IDLE_W + extra_w) for start_s, end_s, extra_w in drawn)
    return busy_j, IDLE_W * (steps[-1][2] - sum(end_s - start_s for start_s, end_s, _ in drawn))


def test_a_device_sensor_follows_the_kernels_not_the_launches(tmp_path):
    busy_j, resting_j = write_asynchronous_run(tmp_path, device=GPU["identity"])
    energy = energy_of(tmp_path)
    assert energy["sensors"][0]["response"]["follows"] == "device"
    assert_holds(on(energy, "accelerator")["launch"], busy_j, 0.01)
    assert_holds(on(energy, "accelerator")["wait"], resting_j, 0.05)
    assert_adds_up(energy, "accelerator")
    inside_wait = energy_of(tmp_path, "wait")
    assert inside_wait["accelerator_j"] == pytest.approx(busy_j + resting_j, rel=0.01)


def test_the_kernels_of_another_device_are_not_followed(tmp_path):
    write_asynchronous_run(tmp_path, device="GPU-other")
    assert energy_of(tmp_path)["sensors"][0]["response"]["follows"] == "host"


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
    monkeypatch.setattr(of_run, "MOST_STATES", 3)
    regions = [("outer", 0, 3), ("big", 0, 2), ("small", 2.1, 2.3), ("smaller", 2.5, 2.6)]
    write_rank(tmp_path, regions=regions, **sampled((0, 2, 100), (2.1, 2.3, 150), length_s=3))
    energy = energy_of(tmp_path)
    assert_holds(on(energy)["outer"], 3 * IDLE_W + 230, 0.003, "integrated")
    small = on(energy)["small"]
    assert small["method"] == "unresolved"
    assert small["low_j"] <= 0.2 * 190 <= small["high_j"]
    assert small["joint"]["regions"] == ["outer", "small", "smaller"]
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


def test_a_run_without_sensors_has_no_regions(tmp_path):
    write_rank(tmp_path, regions=[("work", 0, 1)])
    energy = energy_of(tmp_path)
    assert (energy["regions"], energy["balance"], energy["total_j"]) == ({}, {}, None)


@pytest.mark.parametrize("sensor", [RAPL, CARD], ids=["host", "card"])
def test_a_node_that_stalls_now_and_then_costs_little_precision(tmp_path, sensor):
    """The sampler misses 0.2 s, and then reads before the sensor has caught up."""
    rng = np.random.default_rng(0)
    program = run_loop(Loop(seconds=15), rng)
    series = watch(sensor, program, rng)
    values, kept = series.values.copy(), np.ones(len(series.values), bool)
    for first in (500, 900, 1300):
        kept[first : first + 20] = False
        values[first + 20] = values[first]
    write_run(
        tmp_path, program, [replace(series, time_ns=series.time_ns[kept], values=values[kept])]
    )
    figure = on(energy_of(tmp_path))["phase2"]
    assert_holds(figure, program.truth_j[2], 0.05)
    assert figure["high_j"] < 1.15 * figure["energy_j"]


@pytest.mark.parametrize("seed", range(3))
def test_a_counter_that_shows_a_few_values_late_costs_little_precision(tmp_path, seed):
    """One sample in a hundred is 3 to 9 ms old, though the sampler was on time."""
    rng = np.random.default_rng(seed)
    program = run_loop(Loop(watts=(90, 150, 60)), rng)
    series = watch(RAPL, program, rng)
    values, time_s = series.values.copy(), series.time_ns / 1e9
    late = rng.choice(len(values), len(values) // 100, replace=False)
    values[late] = np.interp(time_s[late] - rng.uniform(3e-3, 9e-3, len(late)), time_s, values)
    write_run(tmp_path, program, [replace(series, values=values)])
    energy = energy_of(tmp_path)
    figure = on(energy)["phase2"]
    assert_holds(figure, program.truth_j[2], 0.02)
    assert figure["high_j"] < 1.08 * figure["energy_j"]
    assert_adds_up(energy)


def test_rounding_in_the_shares_of_seven_ranks_does_not_look_like_running_side_by_side(tmp_path):
    truth_j = looped(tmp_path, Loop((28.4, 6.5, 3), (72, 199, 68), seconds=10, ranks=7), RAPL)
    for name, figure in on(energy_of(tmp_path)).items():
        assert not figure["split_equally"]
        assert_holds(figure, truth_j[name], 0.03)


def test_a_low_pass_filter_is_found(tmp_path):
    sensor = Sensor(100, 3, delay_ms=5, filter_ms=12, announced=False)
    truth_j = looped(tmp_path, Loop(lengths_ms=(50, 30), watts=(180, 60)), sensor)
    energy = energy_of(tmp_path)
    assert energy["sensors"][0]["response"]["filter_s"] == pytest.approx(0.012, abs=0.001)
    for name, true_j in truth_j.items():
        assert_holds(on(energy)[name], true_j, 0.02)


def test_a_total_uses_the_window_that_was_found_and_not_the_announced_one(tmp_path):
    program = scripted((0, 3, 340), length_s=6)
    trace = watch(Sensor(100, 36, noise=0.002), program, np.random.default_rng(0))
    power = power_log([replace(trace, window_ns=10**9)])
    write_rank(tmp_path, regions=[("kernel", 0, 3), ("sleep", 3, 6)], **power)
    assert energy_of(tmp_path)["total_j"] == pytest.approx(3 * 340 + 6 * IDLE_W, rel=0.01)
    frame = pyxphi.load(tmp_path).power()
    assert frame["energy_j"][frame["time_s"] < 6].max() == pytest.approx(1260, rel=0.02)


def test_a_loop_that_beats_with_the_sensor_has_the_right_total(tmp_path):
    loop = Loop(lengths_ms=(52, 52), watts=(180, 60), jitter=0, seconds=5)
    truth_j = looped(tmp_path, loop, Sensor(101.2, 3, filter_ms=12, noise=0.003))
    assert energy_of(tmp_path)["total_j"] == pytest.approx(sum(truth_j.values()), rel=0.01)


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_phases_that_a_delay_could_swap_need_a_calibration(tmp_path, is_calibrated):
    rng = np.random.default_rng(0)
    program = run_loop(Loop(lengths_ms=(10, 10), watts=(210, 80), jitter=0, seconds=20), rng)
    trace = watch(Sensor(101.2, 25, delay_ms=13), program, rng)
    known = Calibration(0.013, 0.001, 0.025, 0.001, 0.0, 0.001, IDLE_W)
    write_run(tmp_path, program, [replace(trace, calibration=is_calibrated and vars(known))])
    for figure, true_j in zip(on(energy_of(tmp_path)).values(), program.truth_j, strict=True):
        if is_calibrated:
            assert_holds(figure, true_j, 0.05)
        else:
            assert figure["low_j"] <= true_j <= figure["high_j"]
            assert "pyxphi calibrate" in figure["remedy"]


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


def test_a_thread_that_sleeps_in_a_region_does_not_unsettle_the_others(tmp_path):
    regions = [(f"p{n}", 0.001 + 0.5001 * n, 0.501 + 0.5001 * n) for n in range(6)]
    regions += [("bg", 0.2001 * n, 0.2 + 0.2001 * n, {"thread": 1}) for n in range(5)]
    write_rank(tmp_path, regions=regions, **sampled((-5, 10, 100 - IDLE_W), length_s=3.002))
    figures = on(energy_of(tmp_path))
    for name in ("p2", "p3", "p4", "p5"):
        assert_holds(figures[name], 50, 0.005, "integrated")


def test_the_result_does_not_depend_on_the_order_of_nodes(tmp_path):
    regions, figures = steps_of(150, ("hot", 0.02), ("cold", 0.01)), []
    for folder, extras_w in ((tmp_path / "a", (100, 30)), (tmp_path / "b", (30, 100))):
        for rank, extra_w in enumerate(extras_w):
            power = sampled(*drawing(regions, hot=extra_w), sensor=CARD)
            write_rank(folder, rank, size=2, node=f"node{extra_w}", regions=regions, **power)
        figures.append(on(energy_of(folder)))
    assert figures[0] == figures[1]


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


def test_the_total_says_what_it_covers(tmp_path):
    program, rng = scripted((0, 1, 100)), np.random.default_rng(0)
    traces = [watch(RAPL, program, rng, name=covers, covers=covers) for covers in ("cpu", "memory")]
    write_rank(tmp_path, end_s=1, **power_log(traces))
    assert energy_of(tmp_path)["covers"] == "CPU packages and DRAM"


def test_one_burst_of_unmarked_power_is_not_moved_into_a_region_by_a_long_delay(tmp_path):
    power = sampled((1.14, 1.34, 100), sensor=SENSORS["sample and hold, 50 ms"], length_s=2)
    write_rank(tmp_path, regions=[("before", 0.9, 1.1)], end_s=2, **power)
    assert energy_of(tmp_path, "before")["total_j"] == pytest.approx(0.2 * IDLE_W, rel=0.05)


def test_the_total_of_one_brief_piece_is_the_meters_power_at_that_time(tmp_path):
    power = sampled((1, 2, 100), sensor=CARD, length_s=4)
    write_rank(tmp_path, regions=[("brief", 1.5, 1.501)], end_s=4, **power)
    assert energy_of(tmp_path, "brief")["sensors"][0]["mean_w"] == pytest.approx(140, rel=0.01)
