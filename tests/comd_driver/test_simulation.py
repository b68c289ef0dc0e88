"""Whole trajectories on the host: against the original, the definition, and each other."""

import functools

import numpy as np
import pytest

from comd_driver import _kernels
from tests.support.all_pairs import assert_forces_are_right
from tests.support.comd import assert_matches_golden, golden_cases, parse, simulate_all

PATHS = _kernels.vector_paths()
HOT = (
    "-x 6 -y 6 -z 9 -T 12000 -r 0.1 -D 2 -N 100 -n 50",
    "-x 7 -y 7 -z 10 -T 12000 -D 2 -N 50 -n 50 --lj",
    "-x 6 -y 6 -z 9 -r 14 -N 0",  # atoms start more than a brick from home
)
HARD = (
    "-x 5 -y 5 -z 5 -l 2.0 -r 0.05 -N 10",  # 350 neighbours each, and past the table's end
    "-x 6 -y 6 -z 6 -l 2.8 -T 3000 -N 20 --lj",
    "-x 6 -y 4 -z 4 -l 3.65 -T 3000 -N 60",  # an edge just under four times cutoff plus skin
    "-x 3 -y 3 -z 3 -T 200000 -D 0.2 -N 50",
    "-x 2 -y 2 -z 2 -l 12 -T 50000 -r 3 -N 100",  # a gas: most atoms have no neighbour
    "-x 1 -y 1 -z 1 -l 900 -N 10",
)


def on_host(lines, ranks=1):
    return simulate_all([f"{line} --device host" for line in lines], ranks)


def test_every_vector_path_matches_the_original():
    cases = [case for case in golden_cases() if case.ranks == 1]
    runs = [(case, path) for case in cases for path in (PATHS if case.atoms < 32000 else PATHS[:1])]
    results = on_host([f"{case.line} --simd {path} --threads 1" for case, path in runs])
    for result, (case, _) in zip(results, runs, strict=True):
        assert_matches_golden(result, case)


@pytest.mark.multirank
def test_two_ranks_match_the_original():
    cases = [case for case in golden_cases() if case.ranks == 2]
    for result, case in zip(on_host([case.line for case in cases], 2), cases, strict=True):
        assert_matches_golden(result, case)


def test_built_in_copper_matches_the_original_run_on_its_table():
    rows = on_host(["-x 5 -y 5 -z 5"])[0].rows
    found = [row[key] for row in (rows[0], rows[-1]) for key in ("potential_ev", "kinetic_ev")]
    expected = [-3.539438241117, 0.077555991600, -3.496229533956, 0.034360007748]
    assert found == pytest.approx(expected, rel=0, abs=1e-10)


@pytest.mark.parametrize("path", PATHS)
def test_forces_of_dense_hot_and_thin_systems_follow_the_definition(path):
    results = on_host([f"{line} --simd {path} --threads 5" for line in HARD])
    for result, line in zip(results, HARD, strict=True):
        assert_forces_are_right(result, parse(line))
    assert [row["has_left_table"] for row in (results[0].rows[0], results[2].rows[-1])] == [1, 0]


def test_every_vector_path_is_exact_in_any_order():
    line = "-x 4 -y 4 -z 4 -T 8000 -D 3 -N 30"
    results = on_host([f"{line} --simd {path} --threads {n}" for path in PATHS for n in (1, 3)])
    for alone, threaded in zip(results[::2], results[1::2], strict=True):
        np.testing.assert_array_equal(threaded.positions, alone.positions)


@functools.cache
def hot_runs_on_one_core():
    return on_host([f"{line} --threads 1" for line in HOT])


@pytest.mark.multirank
@pytest.mark.parametrize(("ranks", "threads"), [(1, 2), (2, 2), (3, 1), (4, 1), (8, 1)])
def test_hot_runs_agree_to_the_last_bit(ranks, threads):
    *hot, scattered = on_host([f"{line} --threads {threads}" for line in HOT], ranks)
    *hot_alone, scattered_alone = hot_runs_on_one_core()
    for result, alone in zip(hot, hot_alone, strict=True):
        assert result.rebuilds >= 10
        assert result.arrivals > 0 or ranks == 1
        np.testing.assert_array_equal(result.ids, np.arange(len(alone.ids)))
        np.testing.assert_array_equal(result.positions, alone.positions)
        assert result.rows[-1] == pytest.approx(alone.rows[-1], rel=1e-13)
    np.testing.assert_array_equal(scattered.positions, scattered_alone.positions)
    assert scattered.rows[0] == pytest.approx(scattered_alone.rows[0], rel=1e-13)


@pytest.mark.multirank
def test_weights_size_the_bricks_and_leave_the_result_alone():
    (result,) = on_host([f"{HOT[0]} --weights 2,1"], ranks=2)
    assert result.atoms_by_rank == [864, 432]
    np.testing.assert_array_equal(result.positions, hot_runs_on_one_core()[0].positions)


@pytest.mark.parametrize("path", PATHS)
def test_neighbours_whose_indices_differ_by_more_than_16_bits_are_all_listed(path):
    """A slab of link cells holds over 2¹⁶ atoms. A perfect lattice has one energy in any box."""
    flags = f"-T 0 -N 0 --simd {path} --threads 2"
    wide, small = on_host([f"-x 130 -y 130 -z 3 {flags}", f"-x 3 -y 3 -z 3 {flags}"])
    assert wide.rows[0]["potential_ev"] == pytest.approx(small.rows[0]["potential_ev"], abs=1e-10)
    assert np.abs(wide.forces).max() < 1e-10
