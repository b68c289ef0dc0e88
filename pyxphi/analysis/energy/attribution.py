"""One sensor's joules, shared out among the states: the fit, the ledger and the intervals."""

from dataclasses import replace

import numpy as np

from pyxphi.analysis.energy.activity import Activity
from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.energy.estimate import Estimate
from pyxphi.analysis.energy.late_values import without_late_values
from pyxphi.analysis.energy.ledger import Account, Ledger
from pyxphi.analysis.energy.occupancy import Occupancy
from pyxphi.analysis.energy.readings import Readings
from pyxphi.analysis.energy.regression import Fit, Regression, envelope
from pyxphi.analysis.energy.response import (
    Expectation,
    Response,
    expectation_of,
)
from pyxphi.analysis.energy.search import RULED_OUT, Found, find_response
from pyxphi.analysis.profile import NS_PER_S


def attribute(
    readings: Readings, activity: Activity, measured_j: float | None, like: Found | None = None
) -> Estimate:
    """The states' joules add up to `measured_j`, where that is given."""
    expected = expectation_of(readings)
    readings = _near_the_program(readings, activity.whole, expected.nominal)
    peak_w = readings.peak_w
    # One rank of many can change a sensor's power as much as all of them together.
    prior_w = peak_w * np.append(activity.ranks / np.maximum(activity.visitors, 1), 1.0)
    fitted = _rows_to_fit(readings, activity.fine, expected)
    regression = Regression(fitted, activity.fine, prior_w, noise_w=0.05 * peak_w)
    regression = replace(regression, readings=without_late_values(regression, expected.nominal))
    if fitted is readings:  # excerpts cannot stand in for the whole run in the ledger
        readings = regression.readings
    found = find_response(regression, expected, like)
    if "pace" in found.doubts:
        regression = regression.doubting("pace")
    for _ in range(3):
        regression = regression.with_noise_of(regression.fit(found.best))

    ledger = Ledger(readings, activity, is_mistimed=regression.filter.carry > 0.9)
    fit = regression.fit(found.best)
    best = ledger.account(found.best, fit.watts)
    spread = best.reliance_s @ regression.spread(fit) @ best.reliance_s.T
    for response, rise in found.rivals:
        spread = envelope(
            spread, _rival_spread(ledger, regression, regression.fit(response), rise, best)
        )
    spread += ledger.direct_spread(best)
    if "shape" in found.doubts:
        shaped = regression.doubting("shape")
        spread = envelope(
            spread,
            2
            * _rival_spread(ledger, shaped, shaped.fit(found.doubts["shape"]), RULED_OUT / 2, best),
        )

    model_j = np.maximum(best.energy_j, 0) * (best.share_s > 0)
    total_j = best.energy_j.sum() if measured_j is None else measured_j
    weights = model_j if model_j.sum() > 0 else best.share_s
    return Estimate(
        energy_j=weights * max(total_j, 0) / max(weights.sum(), 1e-300),
        model_j=model_j,
        spread=spread,
        reliance_s=best.reliance_s,
        share_s=best.share_s,
        gap_s=np.maximum(ledger.gap_s, 0),
        side_by_side=best.side_by_side,
        is_steady=ledger.steady_states(best),
        found=found,
        resolution_s=max(readings.spacing_s, found.best.window_s),
        readings=len(readings),
        mean_w=readings.mean_w,
        peak_w=peak_w,
    )


def _near_the_program(readings: Readings, whole: Occupancy, nominal: Response) -> Readings:
    """A few readings before and after the program help to find the delay. More would not."""
    margin_s = 3 * readings.spacing_s
    near = (readings.end_s > whole.begin_s - margin_s) & (
        readings.start_s < whole.end_s + nominal.window_s + margin_s
    )
    return readings.rows(near) if near.any() else readings


def _rows_to_fit(readings: Readings, fine: Occupancy, expected: Expectation) -> Readings:
    """The readings that lie within the grid's excerpts, on its clock."""
    grid = fine.grid
    if not grid.stride_ns:
        return readings
    stride_s, excerpt_s = grid.stride_ns / NS_PER_S, grid.excerpt_ns / NS_PER_S
    number, since_s = np.divmod(readings.end_s - fine.begin_s, stride_s)
    inside = (since_s - readings.length_s >= min(expected.reach_s, excerpt_s / 2)) & (
        since_s <= excerpt_s - 4 * readings.jitter_s
    )
    inside &= (number >= 0) & (readings.end_s < grid.end_ns / NS_PER_S)
    if not inside.any():  # a reading beyond the program, which says nothing of any region
        return readings.rows(np.array([0]), fine.begin_s - readings.end_s[0] - expected.reach_s)
    return readings.rows(inside, number[inside] * (excerpt_s - stride_s))


def _rival_spread(
    ledger: Ledger, regression: Regression, fit: Fit, rise: float, best: Account
) -> Floats:
    """Covers a rival's figures, and as much of their interval as its worse fit leaves."""
    rival = ledger.account(fit.response, fit.watts)
    apart_j = rival.energy_j - best.energy_j
    own = rival.reliance_s @ regression.model_spread(fit) @ rival.reliance_s.T
    return np.asarray(np.outer(apart_j, apart_j) + own * (1 - rise / RULED_OUT))
