"""One sensor's joules, shared out among the states.

Each state gets its fitted power times its time, plus its share of every reading's residual. For a
state that fills whole readings the fitted power cancels and this is plain integration. For a short
one the residuals average out and it is a regression. Nothing switches between the two.
"""

from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.energy import sharing
from pyxphi.analysis.energy.arrays import NS_PER_S, Bools, Floats
from pyxphi.analysis.energy.estimate import Estimate
from pyxphi.analysis.energy.occupancy import OUTSIDE, Curves, Occupancy
from pyxphi.analysis.energy.quantiles import Z95
from pyxphi.analysis.energy.readings import Readings
from pyxphi.analysis.energy.regression import Fit, Regression, envelope
from pyxphi.analysis.energy.response import (
    Expectation,
    Response,
    expectation_of,
    loads_seen,
    with_beyond,
)
from pyxphi.analysis.energy.search import RULED_OUT, Found, find_response

# No real sensor has exactly the fitted response, so this much of what the fit moves is in doubt.
_RESPONSE_ERROR = 0.02
_LEAST_ERROR = 0.003  # of any figure: no sensor is steadier than that
_DUST = 1e-7  # of the window: what rounding may leave
_MOST_ENTRIES = 3_000_000  # readings × states


@dataclass(frozen=True)
class Activity:
    """What the ranks that share a sensor did."""

    fine: Occupancy  # may hold only excerpts of the run
    whole: Occupancy
    ranks: int
    visitors: Floats  # per state, how many of the ranks were ever in it
    load_s: Floats  # per state, its load integrated over the window
    window: Curves | None = None  # 1 inside the window; None for the whole program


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
    found = find_response(regression, expected, like)
    if "pace" in found.doubts:
        regression = regression.doubting("pace")
    for _ in range(3):
        regression = regression.with_noise_of(regression.fit(found.best))

    ledger = _Ledger(readings, activity, is_mistimed=regression.filter.carry > 0.9)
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


@dataclass(frozen=True)
class _Account:
    energy_j: Floats
    reliance_s: Floats
    share_s: Floats
    side_by_side: Bools
    watts: Floats
    shares_s: Floats  # per reading and state
    residual_w: Floats
    response: Response


class _Ledger:
    """Turns a response and fitted powers into joules."""

    def __init__(self, readings: Readings, activity: Activity, is_mistimed: bool) -> None:
        """`is_mistimed`: most of a residual is joules that the counter showed a moment late."""
        self._is_mistimed = is_mistimed
        whole = activity.whole
        row_s = max(2 * whole.cell_s, (whole.end_s - whole.begin_s) * whole.states / _MOST_ENTRIES)
        self._is_sampled = not readings.is_counter
        self._is_merged = row_s > 1.5 * readings.spacing_s
        self._readings = readings.merged(row_s) if self._is_merged else readings
        self._activity = activity
        # The states that the window holds only a part of.
        self._is_cut = np.abs(activity.load_s - whole.total_s) > 0.01 * activity.load_s
        self.gap_s = self._load_in_gaps(readings.gaps_s)
        self._load_s = activity.load_s - self.gap_s
        self._hidden = sharing.side_by_side(whole.instant, activity.ranks)

    def _load_in_gaps(self, gaps_s: Floats) -> Floats:
        activity = self._activity
        start_s, end_s = np.clip(gaps_s, activity.whole.begin_s - 1, activity.whole.end_s + 1)
        load_s = activity.whole.seconds(start_s, end_s)
        if activity.window is not None:
            inside_s = activity.window.seconds(start_s, end_s)
            running_s = np.maximum(load_s.sum(axis=1, keepdims=True), 1e-9)
            load_s[:, self._is_cut] *= np.minimum(inside_s / running_s, 1)
        gap_s = np.minimum(load_s.sum(axis=0), activity.load_s)
        return np.where(np.abs(gap_s) > 1e-7, gap_s, 0.0)

    def account(self, response: Response, watts: Floats) -> _Account:
        readings, whole = self._readings, self._activity.whole
        if self._is_sampled and self._is_merged:
            lag_s = response.lag_s - readings.spacing_s / 2
            response = Response(lag_s, 0.0, max(response.window_s, response.blur_s))
        # A reading that sees only a part of the time since the last one stands for all of it.
        standing = response._replace(window_s=max(response.window_s, readings.spacing_s))
        seen = loads_seen(readings, whole, response)
        is_same = readings.is_counter or standing == response
        loads = seen if is_same else loads_seen(readings, whole, standing)
        shares_s, share_s = self._shares(loads, standing)
        if self._is_mistimed:
            _smooth_short_states(shares_s, readings.length_s)

        charges, side_by_side = sharing.evened_out(
            sharing.charges(self._load_s, share_s), share_s, self._hidden
        )
        design = with_beyond(seen)
        reliance_s = np.pad(charges, ((0, 0), (0, 1))) - shares_s.T @ design
        energy_j = reliance_s @ watts + shares_s.T @ readings.watts
        residual_w = readings.watts - design @ watts
        return _Account(
            energy_j, reliance_s, share_s, side_by_side, watts, shares_s, residual_w, response
        )

    def _shares(self, loads: Floats, response: Response) -> tuple[Floats, Floats]:
        """Each state's share of each reading's time within the window, and of the window."""
        activity, length_s = self._activity, self._readings.length_s[:, None]
        shares_s = sharing.equal_shares(loads) * length_s
        loads_s = np.maximum(loads, 0) * length_s
        if activity.window is not None:
            inside = loads_seen(self._readings, activity.window, response)
            for matrix in (shares_s, loads_s):
                matrix[:, self._is_cut] *= inside
        crowding = (shares_s.sum(axis=0) + 1e-12) / (loads_s.sum(axis=0) + 1e-12)
        share_s = np.maximum(self._load_s, 0) * crowding
        outside_s = self._load_s.sum() - share_s[1:].sum()
        share_s[OUTSIDE] = outside_s if outside_s > _DUST * self._load_s.sum() else 0.0
        # Time that no reading stands for is left to the fitted power, unless it is only a little.
        scale = np.minimum(share_s / (shares_s.sum(axis=0) + 1e-12), 1.02)
        return shares_s * scale, share_s

    def direct_spread(self, account: _Account) -> Floats:
        """The errors that remain if the fitted powers are right."""
        readings, shares_s = self._readings, account.shares_s
        squares = account.residual_w**2
        # A residual may belong to any one of the states in its reading.
        variance = np.diag((squares * readings.length_s) @ shares_s)
        variance -= shares_s.T @ (shares_s * squares[:, None])
        if self._is_sampled:  # readings are noisy, and may miss what happens between them
            variance += shares_s.T @ (shares_s * squares[:, None])
        # Where the shares change, it matters when exactly the sensor updated.
        steps = np.diff(shares_s / readings.length_s[:, None], axis=0)
        steps *= (readings.watts[1:, None] + readings.watts[:-1, None]) / 2
        variance += steps.T @ steps * min(readings.jitter_s, readings.spacing_s) ** 2 / 12

        rounding_j = account.share_s * readings.step_w / 2 + account.energy_j * _LEAST_ERROR
        moved_j = account.reliance_s * (account.watts - readings.mean_w) * _RESPONSE_ERROR
        moved_j = np.column_stack([moved_j, moved_j.sum(axis=1)])
        return np.asarray(
            Z95**2 * variance + np.outer(rounding_j, rounding_j) + moved_j @ moved_j.T
        )


def _smooth_short_states(shares_s: Floats, length_s: Floats) -> None:
    """Shares residuals over several readings, in which a counter's timing errors cancel."""
    shares = shares_s / length_s[:, None]
    is_short = (shares * shares_s).sum(axis=0) < 0.9 * shares_s.sum(axis=0)
    smooth = np.pad(shares[:, is_short], ((4, 4), (0, 0)), mode="edge")
    for _ in range(8):
        smooth = (smooth[1:] + smooth[:-1]) / 2
    shares_s[:, is_short] = smooth * length_s[:, None]


def _rival_spread(
    ledger: _Ledger, regression: Regression, fit: Fit, rise: float, best: _Account
) -> Floats:
    """Covers a rival's figures, and as much of their interval as its worse fit leaves."""
    rival = ledger.account(fit.response, fit.watts)
    apart_j = rival.energy_j - best.energy_j
    own = rival.reliance_s @ regression.model_spread(fit) @ rival.reliance_s.T
    return np.asarray(np.outer(apart_j, apart_j) + own * (1 - rise / RULED_OUT))
