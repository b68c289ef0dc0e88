"""The gate's statistics, on repeats that have no logs."""

import math

import numpy as np
import pytest
from scipy import stats

from pyxphi.analysis.gate.repeats import TOTAL
from pyxphi.analysis.gate.verdict import judge
from pyxphi.analysis.intervals import log_ratio
from tests.support.repeats import failure_rate, noisy_group


def groups(rng, counts, noise, rise=0, shares=(1,), shape="by run"):
    return (
        noisy_group(rng, count, noise, shares, shape, own)
        for count, own in zip(counts, (0, rise), strict=True)
    )


@pytest.mark.parametrize("shape", ["apart", "by region", "by run"])
def test_five_repeats_with_3_percent_noise_tell_12_percent_from_none(shape):
    rng = np.random.default_rng(7)
    assert failure_rate(rng, 300, 3, shape, 0.03, (0, 0)) <= 1 / 50
    assert failure_rate(rng, 300, 3, shape, 0.03, (0.12, 0.12)) >= 0.95


def test_a_rise_in_joules_alone_is_caught():
    assert failure_rate(np.random.default_rng(7), 300, 3, "apart", 0.03, (0, 0.12)) >= 0.95


def test_noise_far_above_the_limit_is_seldom_taken_for_a_rise():
    assert failure_rate(np.random.default_rng(7), 400, 3, "apart", 0.15, (0, 0)) <= 0.07


@pytest.mark.parametrize("count", [3, 4])
def test_equal_groups_get_students_interval_and_others_welchs(count):
    after, before = [1010.0, 1012.0, 1011.5, 1009.0], [1000.0, 1001.0, 998.0, 1001.5][:count]
    ratio, test = log_ratio(after, before), stats.ttest_ind
    low, high = test(np.log(after), np.log(before), equal_var=count == 4).confidence_interval()
    found = ratio.value - ratio.half_width, ratio.value + ratio.half_width
    assert found == pytest.approx((low, high), rel=1e-3)


@pytest.mark.parametrize(
    ("counts", "noises"),
    [((5, 5), (3, 3)), ((2, 2), (3, 3)), ((6, 1), (3, 3)), ((12, 3), (1, 6)), ((4, 4), (1, 4))],
)
def test_the_interval_holds_the_true_ratio(counts, noises):
    rng, held = np.random.default_rng(3), 0
    for _ in range(1000):
        before, after = (
            rng.normal(1, noise / 100, count) for count, noise in zip(counts, noises, strict=True)
        )
        ratio = log_ratio(list(1.1 * after), list(before))
        held += abs(ratio.value - math.log(1.1)) <= ratio.half_width
    assert 910 <= held <= 990


@pytest.mark.parametrize("rise", [0, 0.15])
def test_the_advised_repeats_mostly_settle_the_verdict(rise):
    rng, verdicts = np.random.default_rng(5), []
    for _ in range(100):
        if count := judge(*groups(rng, (3, 3), 0.1, rise), 5).repeats_needed:
            verdicts.append(judge(*groups(rng, (count, count), 0.1, rise), 5).verdict)
    assert len(verdicts) > 40
    assert verdicts.count("fail" if rise else "pass") >= 0.75 * len(verdicts)


@pytest.mark.parametrize(
    ("rise", "limit", "verdict"),
    [(0, 0, "pass"), (0.01, 0, "fail"), (0.049, 5, "pass"), (0.051, 5, "fail"), (-0.5, 5, "pass")],
)
def test_without_noise_the_limit_is_sharp(rise, limit, verdict):
    assert judge(*groups(np.random.default_rng(), (3, 3), 0, rise), limit).verdict == verdict


def test_single_runs_never_fail():
    gate = judge(*groups(np.random.default_rng(), (1, 1), 0, rise=1), 5)
    assert (gate.verdict, gate.repeats_needed) == ("undecided", 3)
    assert not any(each.is_changed for each in gate.changes)


@pytest.mark.parametrize(
    ("share", "totals_only", "verdict"),
    [(0.2, False, "fail"), (0.2, True, "pass"), (0.02, False, "pass")],
)
def test_only_a_main_region_fails_by_itself(share, totals_only, verdict):
    both = groups(np.random.default_rng(1), (5, 5), 0.002, 0.15, (share, 1 - share))
    gate = judge(*both, 5, totals_only=totals_only)
    changed = {each.part.name for each in gate.changes if each.is_changed and each.part != TOTAL}
    assert (gate.verdict, changed) == (verdict, {"region 0"})
