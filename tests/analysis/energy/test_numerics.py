"""The fit's building blocks, against slow and plain ways to the same numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal, stats

from pyxphi.analysis import _loops
from pyxphi.analysis.energy.estimate import StateJoules
from pyxphi.analysis.energy.noise import guessed_noise
from pyxphi.analysis.energy.occupancy import Tally, curves_of
from pyxphi.analysis.energy.prediction import above_floor
from pyxphi.analysis.energy.response import Response
from pyxphi.analysis.power.excerpts import Excerpts
from pyxphi.analysis.power.updates import Updates
from pyxphi.analysis.spans import Spans

LENGTH_NS = 1_000_000
EDGES_NS = Excerpts(0, LENGTH_NS / 1e9, 0.4 * LENGTH_NS / 1e9, 16).cell_edges_ns(1e-5, 2)
moments = st.integers(-20_000, LENGTH_NS + 20_000)
calls = st.lists(st.tuples(moments, moments, st.integers(1, 2)), min_size=1, max_size=20)


def tallied(calls, window=None):
    first_ns, second_ns, state = np.array(calls).T
    start_ns, end_ns = np.minimum(first_ns, second_ns), np.maximum(first_ns, second_ns)
    tally = Tally(EDGES_NS, 3, 1, window)
    routes = np.array([[-1, 0, -1], [1, 0, 0], [2, 0, -1]])
    tally.add(start_ns, end_ns, state.astype(np.uint32), routes)
    return tally.finish(), start_ns, end_ns, state


@given(calls, st.lists(moments, max_size=8, unique=True))
def test_each_cell_holds_exactly_the_time_that_calls_spent_in_it_and_the_window(calls, cuts_ns):
    cuts_ns = np.sort([-30_000, *cuts_ns, *[LENGTH_NS + 30_000] * (1 - len(cuts_ns) % 2)])
    window = Spans(cuts_ns[::2], cuts_ns[1::2])
    threads, start_ns, end_ns, state = tallied(calls, window)
    clipped_ns = np.clip(EDGES_NS[:, None], start_ns, end_ns)
    inside_ns = window.overlap_ns(clipped_ns[:-1], clipped_ns[1:]) @ np.eye(3)[state]
    assert threads.mean * threads.cell_s * 1e9 == pytest.approx(inside_ns, abs=1e-3)


@given(calls)
def test_every_call_of_a_main_state_counts_once_and_its_halves_cancel(calls):
    threads, start_ns, end_ns, state = tallied(calls)
    count = np.sum((state == 1) & (end_ns.clip(0, LENGTH_NS) > start_ns.clip(0, LENGTH_NS)))
    interiors, edges = (each.sum(axis=0) for each in threads.calls)
    assert [*interiors, *edges] == pytest.approx([count, 0, count, count], abs=1e-6)


@given(st.integers(0, 1000), st.sampled_from([0, 3e-6, 4e-5, 1e-3]), st.booleans())
def test_the_means_behind_a_filter_are_those_of_a_fine_simulation(seed, filter_s, in_order):
    rng, step_ns = np.random.default_rng(seed), 50
    edges_ns = EDGES_NS // step_ns * step_ns
    loads = rng.uniform(size=(len(edges_ns) - 1, 2))
    fine = np.repeat(loads, np.diff(edges_ns) // step_ns, axis=0)
    kept = np.exp(-step_ns / 1e9 / filter_s) if filter_s else 0
    sums = np.cumsum(signal.lfilter([1 - kept], [1, -kept], fine, axis=0), axis=0)
    firsts = rng.integers(0, len(fine) - 2000, 30)
    firsts = np.sort(firsts) if in_order else firsts
    lasts = firsts + rng.integers(200, 2000, 30)
    curves = curves_of(edges_ns, loads * np.diff(edges_ns)[:, None] / 1e9)
    found = curves.means((firsts + 1) * step_ns / 1e9, (lasts + 1) * step_ns / 1e9, filter_s)
    assert found == pytest.approx(
        (sums[lasts] - sums[firsts]) / (lasts - firsts)[:, None], abs=0.005
    )


def noise_of(rng, is_counter, window_s, rows):
    edges_s = np.cumsum(rng.uniform(0.09, 0.11, rows + 1))
    start_s, end_s, level = edges_s[:-1], edges_s[1:], rng.uniform(-0.3, 0.3, rows)
    times = start_s, end_s, (start_s + end_s) / 2, (end_s - start_s) * is_counter
    updates = Updates(*times, 1 + level, np.zeros(rows, bool), is_counter, 0.1, 0.01, 0.003)
    response = Response(0, window_s * (not is_counter), 0.01)
    slope_per_s, spread, cell_s = rng.normal(size=rows), rng.random(rows), np.full(rows, 1e-4)
    return guessed_noise(updates, response, 1 + level, slope_per_s, spread, cell_s)


def dense(band):
    size = band.shape[1]
    lower = sum(np.diag(row[: size - lag], -lag) for lag, row in enumerate(band[:size]))
    return lower + np.tril(lower, -1).T


@given(st.integers(0, 1000), st.booleans(), st.sampled_from([0, 0.1, 1]), st.integers(1, 40))
def test_the_banded_algebra_is_that_of_dense_matrices(seed, is_counter, window_s, rows):
    rng = np.random.default_rng(seed)
    noise, matrix = noise_of(rng, is_counter, window_s, rows), rng.normal(size=(rows, 3))
    covariance = dense(np.tensordot(noise.variances, noise.bands, 1))
    summing = np.tri(rows)
    timing = summing @ dense(noise.bands[2]) @ summing.T
    assert summing @ covariance @ summing.T @ noise.solved(matrix) == pytest.approx(matrix)
    assert noise.times_timing(matrix) == pytest.approx(timing @ matrix)
    whitened, inverse = np.empty_like(matrix), np.zeros(noise.cholesky.shape)
    _loops.whiten_steps(noise.cholesky, matrix, whitened)
    assert summing @ linalg.cholesky(covariance, lower=True) @ whitened == pytest.approx(matrix)
    _loops.fill_inverse_band(noise.cholesky, inverse)
    in_band = dense(np.ones_like(inverse))
    assert dense(inverse) == pytest.approx(np.linalg.inv(covariance) * in_band)


def test_the_variances_of_simulated_noise_are_found():
    rng = np.random.default_rng(0)
    noise, variances = noise_of(rng, False, 1, 2000), np.array([4, 25, 900, 3000])
    covariance = dense(np.tensordot(variances, noise.bands, 1))
    residuals = stats.Covariance.from_cholesky(linalg.cholesky(covariance, lower=True)).colorize(
        rng.normal(size=2000)
    )
    readings = np.cumsum(residuals)
    found = noise.as_large_as(readings).fitted_to(readings, 0).variances
    found_variances = np.tensordot(found, noise.bands, 1).mean(axis=1)[:2]
    assert found_variances == pytest.approx(
        [np.diag(covariance, -k).mean() for k in (0, 1)], rel=0.1
    )


@given(st.integers(0, 1000))
def test_no_joules_above_the_floor_are_likelier_than_the_projection(seed):
    rng = np.random.default_rng(seed)
    root, energy_j = rng.normal(size=(4, 6)), rng.normal(size=4)
    precision = np.linalg.inv(root @ root.T)
    moved, deviance = above_floor(StateJoules(energy_j, root @ root.T, 2.0, root), np.zeros(4))
    others_j = np.vstack([moved.energy_j, np.abs(moved.energy_j + rng.normal(0, 0.3, (200, 4)))])
    deviances = np.einsum("ij,jk,ik->i", others_j - energy_j, precision, others_j - energy_j)
    assert moved.energy_j.min() >= 0
    assert deviances.min() == pytest.approx(deviances[0]) == pytest.approx(deviance, abs=1e-9)
