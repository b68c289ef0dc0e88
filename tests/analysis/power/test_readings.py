"""Wraps, resets and failed reads, with the numbers that users of other tools have posted."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyxphi.analysis.power.clock import on_aligned_clock
from pyxphi.analysis.power.readings import clean
from pyxphi.analysis.power.series import Flaw, PowerSeries
from pyxphi.analysis.window import Window
from pyxphi.sensors import phi
from pyxphi.sensors.description import Description
from tests.support.sysfs_tree import DRAM_RANGE_UJ, PACKAGE_RANGE_UJ

MS = 1_000_000
FAILED = -1
COUNTER = Description(
    "package-0", "rapl", "cpu", "energy", ("value",), 1e-6, "", update_period_ns=MS
)
METER = Description("meter", "user", "node", "power", ("value",), 1.0, "")


def rows_of(values, step_ms=10, start_ms=0, **columns):
    columns = columns or {"value": values}
    time_ns = (start_ms + step_ms * np.arange(len(values))) * MS
    status = np.equal(values, FAILED).astype(np.int32)
    names = ["time_ns", "read_ns", "status", *columns]
    return np.rec.fromarrays([time_ns, 0 * time_ns, status, *columns.values()], names=names)


def counter(values, wraps_at=PACKAGE_RANGE_UJ, step_ms=10):
    return clean(replace(COUNTER, wraps_at=wraps_at), [rows_of(values, step_ms)])


def series_of(sensor, rows):
    readings = clean(sensor, [rows])
    return PowerSeries(
        name="name",
        node="node",
        scope="host",
        source="measured",
        counted=True,
        ranks=(0,),
        device=None,
        reading=sensor.reading,
        update_period_ns=sensor.update_period_ns,
        window_ns=sensor.window_ns,
        time_ns=readings.time_ns,
        values=readings.values,
        known=readings.known,
    )


def test_a_wrap_is_corrected():
    assert counter([261439000000, 708000000]).values[-1] == pytest.approx(1412.328850, abs=1e-9)


def test_several_wraps_in_one_window_are_all_found():
    values = 300_000_000 * np.arange(601) % 65532610987
    assert values[-1] == 48934778026
    assert counter(values, 65532610987, step_ms=1000).values[-1] == pytest.approx(180000)


def test_dram_wraps_at_its_own_range():
    assert counter([65712000000, 1000000], DRAM_RANGE_UJ).values[-1] == pytest.approx(1.999613)


@pytest.mark.parametrize(
    ("before", "after", "wraps_at"),
    [(4000000000, 10000, None), (50000000000, 2000000, PACKAGE_RANGE_UJ)],
    ids=["range unreadable", "reset after suspend"],
)
def test_a_drop_that_is_no_wrap_is_a_gap_and_counting_goes_on(before, after, wraps_at):
    readings = counter([before, after, after + 3000000], wraps_at, step_ms=1000)
    assert readings.known.tolist() == [False, True]
    assert readings.flaws[0] == Flaw.RESET
    assert readings.values[-1] == pytest.approx(3)


@pytest.mark.parametrize("false_value", [FAILED, 0, 2**37])
def test_a_failed_or_false_read_is_bridged_and_marked(false_value):
    readings = counter([5000000, false_value, 7000000])
    assert readings.values.tolist() == pytest.approx([0, 2])
    assert (readings.known[0], readings.flaws[0]) == (True, Flaw.FAILED_READS)


def test_a_reset_near_the_top_of_a_running_counter_is_no_wrap():
    values = PACKAGE_RANGE_UJ - 1_000_000_000 + 1_000_000 * np.arange(100)
    values[50:] -= values[50]
    readings = counter(values)
    assert readings.flaws[49] == Flaw.RESET
    assert readings.values[-1] == pytest.approx(98)


def test_an_outage_long_enough_for_a_whole_wrap_is_unknown():
    values = 300_000_000 * np.arange(400) % 65532610987
    values[50:300] = FAILED
    readings = counter(values, 65532610987, step_ms=1000)
    assert readings.flaws[~readings.known].tolist() == [Flaw.MAY_HAVE_WRAPPED]


def test_a_counter_that_never_moves_knows_nothing():
    assert not counter([5] * 100).known.any()


@pytest.mark.parametrize("catches_up", [True, False])
def test_a_counter_that_freezes_is_a_gap_unless_it_catches_up(catches_up):
    values = 1_000_000 * np.arange(400)
    values[100:300] = values[100]
    values[300:] -= 0 if catches_up else 199_000_000
    readings = counter(values)
    assert readings.known.all() == catches_up
    assert readings.values[-1] == pytest.approx(399 if catches_up else 200)


def test_a_jump_that_no_processor_can_draw_is_a_gap():
    values = 1_000_000 * np.arange(100)
    values[50:] += 50_000_000_000
    assert counter(values).values[-1] == pytest.approx(98)


@given(
    st.integers(0, 2**32),
    st.sampled_from([PACKAGE_RANGE_UJ, DRAM_RANGE_UJ, 100_000_000]),
    st.lists(st.sampled_from(["fails", "reads 0", "resets", "changes owner"]), max_size=5),
)
def test_any_mix_of_faults_loses_only_the_intervals_that_it_marks(seed, wraps_at, faults):
    random = np.random.default_rng(seed)
    truth_uj = np.cumsum(random.integers(500_000, 3_000_000, 600))
    values = (truth_uj + wraps_at - truth_uj[random.integers(600)]) % wraps_at
    cuts, resets = [0, 600], 0
    for number, fault in enumerate(faults):
        at = 100 * number + random.integers(20, 80)
        # Near the top of the range, nothing can tell a fall to 0 from a wrap.
        falls_far = wraps_at - values[at - 1] > 200_000_000 < values[at - 1]
        if fault == "fails":
            values[at : at + random.integers(1, 15)] = FAILED
        elif fault == "reads 0" and falls_far:
            values[at : at + random.integers(1, 4)] = 0
        elif fault == "resets" and falls_far:
            values[at:] = truth_uj[at:] - truth_uj[at]
            resets += 1
        elif fault == "changes owner":
            cuts.insert(-1, at)
    rows = rows_of(values)
    pieces = [rows[start : end + 3] for start, end in pairwise(cuts)]
    readings = clean(replace(COUNTER, wraps_at=wraps_at), pieces[::-1])
    true_steps_j = np.diff(truth_uj[readings.time_ns // (10 * MS)]) / 1e6
    assert np.count_nonzero(~readings.known) == resets
    np.testing.assert_allclose(np.diff(readings.values), true_steps_j * readings.known, atol=1e-6)


def test_counts_with_a_zero_each_are_joined_where_they_overlap_and_gapped_where_not():
    sensor = replace(COUNTER, starts_at_zero=True)
    count = 1_000_000 * np.arange(11)
    pieces = [rows_of(count, start_ms=start_ms) for start_ms in (0, 55, 300)]
    readings = clean(sensor, pieces)
    assert readings.values[-1] == pytest.approx(15.5 + 10)
    assert readings.time_ns[:-1][~readings.known].tolist() == [155 * MS]


def test_two_models_of_one_node_add_their_cpu_time_and_count_idle_once():
    model = replace(COUNTER, reading="cpu_time", scale=1e-9, idle_w=50.0, core_w=10.0)
    one_busy_core = rows_of(10 * MS * np.arange(101))
    assert clean(model, [one_busy_core, one_busy_core]).values[-1] == pytest.approx(50 + 2 * 10)


def test_a_meter_is_bridged_over_one_failed_read_but_not_over_many():
    watts = np.full(101, 100)
    watts[10] = watts[50:70] = FAILED
    series = series_of(METER, rows_of(watts))
    assert series.unknown_ns_between(0, 1000 * MS) == 210 * MS
    assert series.energy_between(0, 1000 * MS) == pytest.approx(79)


@pytest.mark.parametrize(("pause_ms", "is_known"), [(250, True), (260, False)])
def test_a_meter_is_bridged_over_a_late_reading_but_not_over_a_long_pause(pause_ms, is_known):
    rows = np.concatenate([rows_of([100] * 4), rows_of([100] * 4, start_ms=30 + pause_ms)])
    assert clean(METER, [rows]).known.tolist() == [True] * 3 + [is_known] + [True] * 3


def test_the_phi_prints_a_failure_as_zero_and_also_an_absent_connector():
    pcie, small = np.array([[40, 0, 40, 40], [30, 0, 0, 30]]) * 1_000_000
    columns = {"pcie_uw": pcie, "connector_2x3_uw": small, "connector_2x4_uw": 0 * pcie}
    rows = rows_of(pcie, **columns, instant_uw=np.full(4, 70_000_000))
    assert clean(phi.describe("phi", ""), [rows]).values.tolist() == pytest.approx([70, 70])


def test_a_slow_counters_step_is_spread_over_the_time_in_which_it_was_drawn():
    sensor = replace(COUNTER, scale=1e-3, update_period_ns=100 * MS)
    series = series_of(sensor, rows_of(30000 * ((np.arange(100) + 4) // 10)))
    starts_ns = np.arange(0, 980, 7) * MS
    np.testing.assert_allclose(series.energy_between(starts_ns, starts_ns + 5 * MS), 1.5)


def test_a_slow_counter_that_was_first_read_late_keeps_its_mean_power():
    sensor = replace(COUNTER, scale=1e-3, update_period_ns=100 * MS)
    series = series_of(sensor, rows_of(30000 * ((np.arange(100) + 8) // 10), start_ms=400))
    energy_j, known_ns = series.curve.within(Window([0], [1000 * MS]))
    assert 1e9 * energy_j / known_ns == pytest.approx(300)


def test_a_window_mean_is_moved_back_to_the_time_that_it_tells_of():
    # 100 W from 200 to 400 ms, shown 50 ms later.
    sensor = replace(METER, update_period_ns=50 * MS, window_ns=50 * MS)
    shown = 100 * np.isin(np.arange(70), range(25, 45))
    series = series_of(sensor, rows_of(shown, start_ms=5))
    blur_j = 2 * 0.25  # each edge falls between two readings
    assert series.energy_between(200 * MS, 400 * MS) == pytest.approx(20 - blur_j)


@given(st.integers(0, 2**32), st.sampled_from([1, 5, 10]), st.sampled_from([COUNTER, METER]))
def test_the_parts_of_a_span_are_not_negative_and_add_up_to_all_its_energy(seed, every, sensor):
    random = np.random.default_rng(seed)
    values = np.repeat(np.cumsum(random.integers(0, 9000, 30)), every)
    values[random.random(len(values)) < 0.1] = FAILED
    values[len(values) // 2 :] //= 3
    series = series_of(sensor, rows_of(values))
    edges_ns = np.sort([-1e9, *random.uniform(0, len(values) * 10 * MS, 50), 1e10])
    parts_j = series.energy_between(edges_ns[:-1], edges_ns[1:])
    assert parts_j.min() >= -1e-12
    starts_ns = np.arange(-MS, len(values) * 10 * MS, 3 * MS)
    many_pieces = Window(starts_ns, starts_ns + MS)
    inside_j = series.energy_between(many_pieces.starts_ns, many_pieces.ends_ns).sum()
    assert series.curve.within(many_pieces)[0] == pytest.approx(inside_j)
    if sensor is COUNTER:
        assert parts_j.sum() == pytest.approx(series.values[-1])
    else:
        means_w = (series.values[1:] + series.values[:-1]) / 2
        trapezoids_j = means_w * np.diff(series.time_ns) / 1e9 * series.known
        assert parts_j.sum() == pytest.approx(trapezoids_j.sum())


def test_an_agents_clock_is_aligned_through_drift_delays_and_a_restart():
    random = np.random.default_rng(1)

    def agent_clock(time_ns):
        restarted = time_ns > 30e9
        return (time_ns * (1 + 1e-4)).astype(np.int64) + np.where(restarted, -(10**10), 10**17)

    sent_ns = np.arange(0, 60_000, 100) * MS + 1
    there_ns, back_ns = 100_000 + random.exponential(MS, (2, len(sent_ns))).astype(np.int64)
    pings = np.rec.fromarrays(
        [sent_ns, there_ns + back_ns, agent_clock(sent_ns + there_ns), 1 + (sent_ns > 30e9)],
        names="time_ns,round_trip_ns,agent_ns,connection",
    )
    true_ns = np.arange(5, 60_000, 10) * MS
    stamps = {"agent_ns": agent_clock(true_ns), "connection": 1 + (true_ns > 30e9)}
    aligned, error_ns = on_aligned_clock(rows_of(true_ns, start_ms=45, **stamps), pings)
    assert error_ns < MS
    assert np.abs(aligned["time_ns"] - true_ns).max() < MS
