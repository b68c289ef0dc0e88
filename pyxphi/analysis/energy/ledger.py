"""Turns a sensor's response and the states' fitted powers into joules.

Each state gets its fitted power times its time, plus its share of every reading's residual. For a
state that fills whole readings the fitted power cancels and this is plain integration. For a short
one the residuals average out and it is a regression. Nothing switches between the two.
"""

import math
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.energy import sharing
from pyxphi.analysis.energy.activity import Activity
from pyxphi.analysis.energy.arrays import Bools, Floats
from pyxphi.analysis.energy.noise import Filter
from pyxphi.analysis.energy.occupancy import OUTSIDE
from pyxphi.analysis.energy.quantiles import Z95
from pyxphi.analysis.energy.readings import Readings
from pyxphi.analysis.energy.response import Response, loads_and_beyond, loads_seen

# No real sensor has exactly the fitted response, so this much of what the fit moves is in doubt.
_RESPONSE_ERROR = 0.02
_LEAST_ERROR = 0.003  # of any figure: no sensor is steadier than that
_DUST = 1e-7  # of the window: what rounding may leave
_SHORTEST_GAP_S = 1e-6
_STEADY = 1e-3  # of a share: how far it may vary and still tell nothing
_STEADINESS_ROWS = 1000
_BINOMIAL = Filter(memory=tuple(-float(math.comb(8, lag)) for lag in range(1, 9)))
_MOST_ENTRIES = 3_000_000  # readings × states


@dataclass(frozen=True)
class Account:
    energy_j: Floats
    reliance_s: Floats
    share_s: Floats
    side_by_side: Bools
    watts: Floats
    shares_s: Floats  # per reading and state
    design: Floats


class Ledger:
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
        span_s = activity.whole.begin_s, activity.whole.end_s
        gaps_s = gaps_s[:, np.diff(np.clip(gaps_s, *span_s), axis=0)[0] > _SHORTEST_GAP_S]
        start_s, end_s = np.clip(gaps_s, span_s[0] - 1, span_s[1] + 1)
        load_s = activity.whole.seconds(start_s, end_s)
        if activity.window is not None:
            inside_s = activity.window.seconds(start_s, end_s)
            running_s = np.maximum(load_s.sum(axis=1, keepdims=True), 1e-9)
            load_s[:, self._is_cut] *= np.minimum(inside_s / running_s, 1)
        gap_s = np.minimum(load_s.sum(axis=0), activity.load_s)
        return np.where(np.abs(gap_s) > 1e-7, gap_s, 0.0)

    def account(self, response: Response, watts: Floats) -> Account:
        readings, whole = self._readings, self._activity.whole
        if self._is_sampled and self._is_merged:
            lag_s = response.lag_s - readings.spacing_s / 2
            response = Response(lag_s, 0.0, max(response.window_s, response.blur_s))
        # A reading that sees only a part of the time since the last one stands for all of it.
        standing = response._replace(window_s=max(response.window_s, readings.spacing_s))
        design = loads_and_beyond(readings, whole, response)
        is_same = readings.is_counter or standing == response
        loads = design[:, :-1] if is_same else loads_seen(readings, whole, standing)
        shares_s, share_s = self._shares(loads, standing)
        if self._is_mistimed:
            _smooth_short_states(shares_s, readings.length_s)

        charges, side_by_side = sharing.evened_out(
            sharing.charges(self._load_s, share_s), share_s, self._hidden
        )
        reliance_s = np.pad(charges, ((0, 0), (0, 1))) - shares_s.T @ design
        energy_j = reliance_s @ watts + shares_s.T @ readings.watts
        return Account(energy_j, reliance_s, share_s, side_by_side, watts, shares_s, design)

    def _shares(self, loads: Floats, response: Response) -> tuple[Floats, Floats]:
        """Each state's share of each reading's time within the window, and of the window."""
        readings, window = self._readings, self._activity.window
        if window is None:
            inside = np.broadcast_to(1.0, len(readings))
        else:
            inside = loads_seen(readings, window, response)[:, 0]
        shares_s, (seen_s, loads_s) = np.empty(loads.shape), np.zeros((2, loads.shape[1]))
        is_cut = self._is_cut.view(np.uint8)
        _loops.share_rows(loads, readings.length_s, inside, is_cut, shares_s, seen_s, loads_s)
        crowding = (seen_s + 1e-12) / (loads_s + 1e-12)
        share_s = np.maximum(self._load_s, 0) * crowding
        outside_s = self._load_s.sum() - share_s[1:].sum()
        share_s[OUTSIDE] = outside_s if outside_s > _DUST * self._load_s.sum() else 0.0
        # Time that no reading stands for is left to the fitted power, unless it is only a little.
        shares_s *= np.minimum(share_s / (seen_s + 1e-12), 1.02)
        return shares_s, share_s

    def steady_states(self, account: Account) -> Bools:
        """Those that have the same share of nearly every reading that they are in."""
        rows = slice(None, None, len(self._readings) // _STEADINESS_ROWS + 1)
        shares = np.sort(account.shares_s[rows] / self._readings.length_s[rows, None], axis=0)
        present = np.count_nonzero(shares > 1e-6, axis=0)
        low, high = (shares[-1 - present * n // 10, np.arange(len(present))] for n in (9, 1))
        return np.asarray((present >= 10) & (high - low < _STEADY * high))

    def direct_spread(self, account: Account) -> Floats:
        """The errors that remain if the fitted powers are right."""
        readings, shares_s = self._readings, account.shares_s
        squares = (readings.watts - account.design @ account.watts) ** 2
        # A residual may belong to any one of the states in its reading.
        variance = np.diag((squares * readings.length_s) @ shares_s)
        # A counter's add up to its joules; a meter's are noisy, and may miss what lies between.
        if not self._is_sampled:
            variance -= shares_s.T @ (shares_s * squares[:, None])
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
    is_short = np.einsum("ij,ij->j", shares, shares_s) < 0.9 * (length_s @ shares)
    smooth = _BINOMIAL(np.pad(shares, ((4, 4), (0, 0)), mode="edge"))
    _loops.scale_rows(smooth, length_s / 2**8)
    np.copyto(shares_s, smooth, where=is_short)
