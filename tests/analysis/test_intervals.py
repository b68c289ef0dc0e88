import numpy as np
import pytest
from scipy import stats

from pyxphi.analysis.intervals import estimates


def test_an_interval_is_students():
    sample = [9.0, 10.0, 12.5, 10.2]
    (estimate,) = estimates([sample])
    expected = stats.ttest_1samp(sample, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_intervals_cover_the_truth_also_where_they_borrow_their_scatter():
    random = np.random.default_rng(0)
    shapes = [(10, 1), (200, 2), (50, 3), (1, 5)]
    covered = [
        [
            estimate.low <= truth <= estimate.high
            for estimate, (truth, _) in zip(
                estimates([list(random.normal(t, 0.03 * t, n)) for t, n in shapes]),
                shapes,
                strict=True,
            )
        ]
        for _ in range(1000)
    ]
    assert np.all(np.abs(np.mean(covered, axis=0) - 0.955) < 0.03)
