"""The parts of the attribution that have exact answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from pyxphi.analysis.energy.noise import Filter
from pyxphi.analysis.energy.occupancy import occupancy_of
from pyxphi.analysis.energy.quantiles import chi_square_above, student_95
from pyxphi.analysis.energy.readings import readings_of
from pyxphi.analysis.energy.regression import envelope
from pyxphi.analysis.energy.sensor_clock import update_times_s
from pyxphi.analysis.energy.tally import Grid, Routes, Tally
from pyxphi.analysis.power.thinning import thinned
from tests.support.phases import Sensor, scripted, watch

CELL_NS = 1 << 14
LENGTH_NS = 40 * CELL_NS + 123
moments = st.integers(-CELL_NS, LENGTH_NS + CELL_NS)
calls = st.lists(st.tuples(moments, moments, st.integers(1, 2)), min_size=1, max_size=20)


def tallied(calls, grid):
    first_ns, second_ns, state = np.array(calls).T
    start_ns, end_ns = np.minimum(first_ns, second_ns), np.maximum(first_ns, second_ns)
    tally = Tally(grid, 3)
    tally.add(start_ns, end_ns, state.astype(np.uint32), Routes.unpaced(np.arange(3)))
    return tally.finish(), start_ns, end_ns, state


@given(calls)
def test_each_cell_holds_exactly_the_time_that_calls_spent_in_it(calls):
    grid = Grid(0, LENGTH_NS, 14)
    presence, start_ns, end_ns, state = tallied(calls, grid)
    edges_ns = np.minimum(np.arange(grid.cells + 1) * CELL_NS, LENGTH_NS)[:, None]
    inside_ns = np.diff(np.clip(edges_ns, start_ns, end_ns), axis=0)
    assert np.array_equal(presence.mean * CELL_NS, inside_ns @ np.eye(3)[state])


@given(calls)
def test_excerpts_hold_exactly_the_time_within_them(calls):
    grid = Grid(0, LENGTH_NS, 14, stride_ns=200_000, excerpt_ns=70_000)
    presence, start_ns, end_ns, _ = tallied(calls, grid)
    opens_ns = np.arange(0, LENGTH_NS, grid.stride_ns)[:, None]
    closes_ns = np.minimum(opens_ns + grid.excerpt_ns, LENGTH_NS)
    inside_ns = np.clip(closes_ns, start_ns, end_ns) - np.clip(opens_ns, start_ns, end_ns)
    assert presence.mean.sum() * CELL_NS == inside_ns.sum()


@given(calls, st.lists(moments, max_size=6), st.integers(0, 9))
def test_intervals_that_tile_the_run_add_up_to_it_under_any_blur(calls, cuts_ns, blur):
    occupancy = occupancy_of(tallied(calls, Grid(0, LENGTH_NS, 14))[0], ranks=2)
    edges_s = np.array([-1e6, *sorted(cuts_ns), LENGTH_NS + 1e6]) / 1e9
    seconds = occupancy.seconds(edges_s[:-1], edges_s[1:], blur * CELL_NS / 1e9)
    assert seconds.sum(axis=0) == pytest.approx(occupancy.total_s, abs=1e-12)
    assert seconds.sum() == pytest.approx(LENGTH_NS / 1e9)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_an_envelope_covers_both_spreads_and_stays_within_their_sum(seed, size):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-4, 4, (size, 1))
    first, second = (x @ x.T for x in (scale * rng.normal(size=(size, n)) for n in (size, 1)))
    directions = rng.normal(size=(20, size)) / scale.T
    one, other, both = (
        ((directions @ m) * directions).sum(axis=1)
        for m in (first, second, envelope(first, second))
    )
    assert np.all(both >= np.maximum(one, other) * (1 - 1e-6))
    assert np.all(both <= (one + other) * (1 + 1e-6))


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0.02, 0.05, 0.1]), st.sampled_from([0, 0.15]))
def test_a_steady_clock_is_known_far_better_than_one_sample(seed, period_s, late_fraction):
    rng = np.random.default_rng(seed)
    true_s = rng.uniform(0.1, 0.2) + np.arange(400) * period_s * rng.uniform(0.999, 1.001)
    shown_s = true_s + (rng.uniform(size=400) < late_fraction) * rng.uniform(0, 0.2 * period_s, 400)
    samples_s = np.arange(0, true_s[-1] + 1, 0.009882)
    seen = np.searchsorted(samples_s, shown_s)
    found_s = update_times_s(samples_s[seen - 1], samples_s[seen], period_s)
    spread_s = np.ptp(np.quantile(found_s - true_s, [0.05, 0.95]))
    assert spread_s < 0.001  # the midpoints of the samples would give 0.009


@pytest.mark.parametrize("sensor", [Sensor(100), Sensor(100, 25, announced=False)])
def test_a_value_that_is_sampled_ten_times_is_one_reading(sensor):
    readings = readings_of(watch(sensor, scripted((0, 6, 100)), np.random.default_rng(0)))
    assert len(readings) == pytest.approx(100, abs=1)
    assert readings.length_s == pytest.approx(0.1, abs=0.002)


def test_a_meter_that_flips_with_the_program_is_not_taken_for_a_slow_one():
    program = scripted(*((start_s, start_s + 0.2, 100) for start_s in np.arange(0, 8, 0.4)))
    sensor = Sensor(1, 0.001, noise=0, whole_watts=True, announced=False)
    assert readings_of(watch(sensor, program, np.random.default_rng(0))).spacing_s < 0.011


@pytest.mark.parametrize("free", [3, 4, 7.5, 15, 300])
def test_the_quantiles_agree_with_scipy(free):
    assert student_95(free) == pytest.approx(stats.t.ppf(0.975, free), rel=0.005)
    assert chi_square_above(free, 0.002) == pytest.approx(stats.chi2.isf(0.002, free), rel=0.02)


def test_a_call_that_overruns_lowers_the_pace_by_its_excess_however_brief():
    tally = Tally(Grid(0, LENGTH_NS, 14), 1, paced=1)
    start_ns, end_ns = np.array([100, 5 * CELL_NS]), np.array([400, 7 * CELL_NS])
    routes = Routes(np.zeros(2, int), np.zeros(2, int), usual_ns=np.array([200.0, CELL_NS]))
    tally.add(start_ns, end_ns, np.arange(2, dtype=np.uint32), routes)
    expected_ns = np.zeros(41)
    expected_ns[[0, 5, 6]] = -100, -CELL_NS / 2, -CELL_NS / 2
    assert tally.finish().pace[:, 0] * CELL_NS == pytest.approx(expected_ns)


@given(st.integers(0, 1000), st.sampled_from([0, 0.8, 0.95]), st.integers(0, 4))
def test_the_filter_is_a_leaky_sum_and_then_an_autoregression(seed, carry, order):
    rng = np.random.default_rng(seed)
    rows, memory = rng.normal(size=(rng.integers(5, 700), 3)), rng.uniform(-0.5, 0.5, order)
    reach = {0: 1, 0.8: 32, 0.95: 128}[carry]
    summed = signal.lfilter(carry ** np.arange(reach), 1, rows, axis=0)
    expected = signal.lfilter([1, *-memory], 1, summed, axis=0)[order:]
    assert np.allclose(Filter(carry, tuple(memory))(rows), expected)


def test_thinning_does_not_fall_in_step_with_a_pattern():
    for period in (2, 8, 10, 61, 64):
        is_marked = np.arange(1_000_000) % period == 0
        assert thinned(is_marked).mean() == pytest.approx(1 / period, rel=0.1)
