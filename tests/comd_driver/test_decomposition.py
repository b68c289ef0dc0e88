import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comd_driver.decomposition import decompose
from comd_driver.errors import SetupError


def cut(box, weights, grid=None):
    return decompose(box, weights, grid, cutoff=5, reach=5.5)


@pytest.mark.parametrize(
    ("box", "ranks", "shape"),
    [
        ((70, 70, 70), 2, (1, 1, 2)),
        ((70, 70, 70), 8, (2, 2, 2)),
        ((70, 70, 70), 12, (2, 2, 3)),
        ((300, 20, 20), 6, (6, 1, 1)),
        ((19, 19, 41), 4, (1, 1, 4)),
    ],
)
def test_the_grid_with_the_least_surface_that_fits_is_chosen(box, ranks, shape):
    assert cut(box, [1] * ranks).shape == shape


@given(st.integers(1, 24), st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_bricks_meet_their_neighbours_and_have_their_weight(ranks, pattern):
    box, weights = (900, 1000, 1100), [pattern[rank % len(pattern)] for rank in range(ranks)]
    decomposition = cut(box, weights)
    for rank in range(ranks):
        brick = decomposition.brick(rank)
        volume = math.prod(span.high - span.low for span in brick)
        assert volume / math.prod(box) == pytest.approx(weights[rank] / sum(weights))
        for axis, span in enumerate(brick):
            above = decomposition.brick(span.neighbours[1])[axis]
            assert (above.low, above.neighbours[0]) == (span.high + span.shifts[1], rank)


def test_ranks_run_along_x_first():
    brick = cut((20, 30, 40), [1] * 24, (2, 3, 4)).brick(1 + 2 * (2 + 3 * 1))
    assert [span.low for span in brick] == pytest.approx([10, 20, 10])


@pytest.mark.parametrize(
    ("box", "weights", "grid", "message"),
    [
        ((70, 70, 70), [1] * 3, (2, 1, 1), "needs 2 ranks, but there are 3"),
        ((70, 9.9, 70), [1], None, "9.90 Å along y, under twice the cutoff"),
        ((19, 19, 19), [1] * 2, None, "no grid of 2 ranks fits"),
        ((20, 20, 20), [9, 1], None, "--weights leaves a rank 2.00 Å"),
        ((70, 70, 70), [1, 1, 1, 2], (2, 2, 1), "cannot give the ranks these --weights"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused(box, weights, grid, message):
    with pytest.raises(SetupError, match=message):
        cut(box, weights, grid)
