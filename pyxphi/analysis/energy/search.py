"""Finds the response that explains a sensor's readings, and the others that do about as well.

A loop makes the fit periodic in the delay, so there are many local minima. They are found by
scans, polished by Gauss-Newton steps, and all those that the readings do not rule out are kept.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.energy.quantiles import Z95, chi_square_above
from pyxphi.analysis.energy.regression import Doubt, Fit, Regression
from pyxphi.analysis.energy.response import Expectation, Response, with_delay

RULED_OUT = 6.0  # a rise in deviance; 3.84 would do for one parameter and exactly normal noise
_SURPRISE = 16.0  # the evidence needed to leave the likely range
_DECISIVE = 1.3  # the ratio of costs at which the likely range is given up altogether
_FALSE_ALARMS = 0.002
_FEWEST_READINGS = 8
_MOST_READINGS = 1600
_MOST_STATES = 10
_MOST_RIVALS = 8
# Steps of a low-discrepancy sequence in three dimensions (powers of the root of x⁴ = x + 1).
_SCATTER = 1.2207440846057596 ** -np.arange(1.0, 4.0)


@dataclass(frozen=True)
class Found:
    best: Response
    rivals: list[tuple[Response, float]]  # each with its rise in deviance
    doubts: dict[Doubt, Response]  # those that the readings confirm, each with its best response


@dataclass(frozen=True)
class _Trial:
    response: Response
    cost: float
    bounds_w: Floats  # every state's lowest and highest power, and the delay, all to be maximised
    is_likely: bool


@dataclass(frozen=True)
class _Evidence:
    response: Response
    strength: float  # the fall in deviance beyond what chance allows


def find_response(
    regression: Regression, expected: Expectation, like: Found | None = None
) -> Found:
    """`like` is what a full search found for the same sensor on a node that did the same work."""
    search = _Search(_cut_down(regression, expected.nominal), expected)
    if len(search.regression.readings) < _FEWEST_READINGS:
        fit = search.regression.fit(expected.nominal)
        return Found(fit.response, search.rivals(fit, []), {})
    if like is not None:
        return search.follow(like)
    best, others = search.explore(search.first_seeds())
    paced = search.evidence_for("pace", best) if regression.occupancy.pace.states else None
    shaped = search.evidence_for("shape", best)
    doubts: dict[Doubt, Response] = {}
    # Either failure can pass for the other, so the one that explains more goes first.
    if paced and not (shaped and shaped.strength > paced.strength):
        search.regression = search.regression.doubting("pace")
        best, others = search.explore([paced.response, best.response])
        doubts["pace"] = best.response
        shaped = search.evidence_for("shape", best)
    if shaped:
        doubts["shape"] = shaped.response
    return Found(best.response, search.rivals(best, others), doubts)


def _cut_down(regression: Regression, nominal: Response) -> Regression:
    """A smaller problem with the same response: excerpts of the readings, and fewer states."""
    count = len(regression.readings)
    if count > _MOST_READINGS:
        length = _MOST_READINGS // 8
        rows = np.linspace(0, count - length, 8).astype(np.int64)[:, None] + np.arange(length)
        regression = replace(regression, readings=regression.readings.rows(rows.ravel()))
    for order in (0, 1):
        regression = regression.with_noise_of(regression.fit(nominal), order)
    occupancy = regression.occupancy
    if occupancy.states <= _MOST_STATES:
        return regression
    # The longest states stay apart, and the others join those of a like power.
    apart, levels = _MOST_STATES - 4, 4
    order_by_time = np.argsort(-np.abs(occupancy.total))
    rest = order_by_time[apart:]
    rest = rest[np.argsort(regression.fit(nominal).watts[rest])]
    elapsed = np.cumsum(np.abs(occupancy.total[rest])) + 1e-9
    group = np.empty(occupancy.states, dtype=np.int64)
    group[order_by_time[:apart]] = np.arange(apart)
    group[rest] = apart + np.minimum(levels * elapsed / elapsed[-1], levels - 1).astype(np.int64)
    prior_w = np.full(_MOST_STATES + 1, regression.prior_w[-1])
    np.maximum.at(prior_w, group, regression.prior_w[:-1])
    return replace(
        regression, occupancy=occupancy.combined(np.eye(_MOST_STATES)[group]), prior_w=prior_w
    )


class _Search:
    def __init__(self, regression: Regression, expected: Expectation) -> None:
        self.regression = regression
        self._expected = expected
        self._cell_s = regression.occupancy.cell_s
        self._axes = [0, 2] if regression.readings.is_counter else [0, 1, 2]
        self._independent = float(len(regression.readings))
        # Scans assume little blur, since it hides the harmonics that tell a loop's phases apart.
        self._sharp = expected.nominal._replace(blur_s=expected.nominal.blur_s / 4)

    def explore(self, seeds: list[Response]) -> tuple[Fit, list[Response]]:
        """The lowest minimum, and the others that were met."""
        first = self.polish_all(seeds)
        self.learn_noise(first[0])
        best = self.polish(first[0].response)
        best, *others = sorted(
            [best, *map(self.polish, self.seeds_around(best.response))], key=self._score
        )
        others += [fit for fit in first[1:3] if fit.cost < 1.5 * first[0].cost]
        self.learn_noise(best)
        best, *others = sorted(
            [self.polish(best.response), *(self.regression.fit(fit.response) for fit in others)],
            key=self._score,
        )
        return best, [fit.response for fit in others]

    def follow(self, like: Found) -> Found:
        """A short search near another sensor's response. Only the delay may differ by much."""
        if "pace" in like.doubts:
            self.regression = self.regression.doubting("pace")
        delay_s, reach_s = like.best.delay_s, self.regression.readings.jitter_s
        line = self._delay_scan(like.best, delay_s - reach_s, delay_s + reach_s, 9)
        seed = self._dips(line, 1)[0]
        self.learn_noise(self.regression.fit(seed))
        best = self.polish(seed)
        self.learn_noise(best)
        rivals = self.rivals(self.regression.fit(best.response), [each for each, _ in like.rivals])
        return Found(best.response, rivals, dict.fromkeys(like.doubts, best.response))

    def learn_noise(self, fit: Fit) -> None:
        self.regression = self.regression.with_noise_of(fit)
        # Residuals that sit in a few spikes are worth no more than that many readings.
        squares = self.regression.fit(fit.response).misfit[: -len(fit.coefficients)] ** 2 + 0.25
        worth = min(len(squares), 2.5 * squares.sum() ** 2 / (squares @ squares))
        self._independent = worth * min(self.regression.free / len(squares), 1.0)

    def _deviance(self, cost: float) -> float:
        # Residuals below the noise's floor are no evidence, so the cost levels off there.
        rows = len(self.regression.readings)
        return float(self._independent * np.log(cost / rows + 0.1))

    def _score(self, fit: Fit | _Trial) -> float:
        is_likely = self._expected.likely.holds(fit.response)
        return self._deviance(fit.cost) + (0.0 if is_likely else _SURPRISE)

    def _strangeness(self, fit: Fit) -> float:
        """A wrong response can mimic a loop with absurd powers. Such dips make poor seeds."""
        busy = self.regression.occupancy.total > 0.01 * self.regression.occupancy.total.sum()
        excess = fit.coefficients[: len(busy)] / self.regression.prior_w[: len(busy)]
        return float(1 + 0.1 * np.sum(excess[busy] ** 2))

    def _dips(self, responses: Iterable[Response], most: int) -> list[Response]:
        """The lowest local minima along a line of responses."""
        line = [self._expected.possible.clip(response) for response in responses]
        fits = map(self.regression.fit, line)
        cost = np.array([np.inf, *(fit.cost * self._strangeness(fit) for fit in fits), np.inf])
        dips = np.flatnonzero((cost[1:-1] <= cost[:-2]) & (cost[1:-1] < cost[2:]))
        return [line[index] for index in dips[np.argsort(cost[dips + 1])][:most]]

    def _delay_scan(self, like: Response, low_s: float, high_s: float, most: int) -> list[Response]:
        finest_s = max(like.blur_s / 2, 2 * self._cell_s)
        count = int(np.clip((high_s - low_s) / finest_s, 3, most))
        blur_s = max(like.blur_s, (high_s - low_s) / count)
        delays_s = np.linspace(low_s, high_s, count)
        return [with_delay(delay_s, like.window_s, blur_s) for delay_s in delays_s]

    def first_seeds(self) -> list[Response]:
        nominal, readings = self._expected.nominal, self.regression.readings
        likely, possible = self._expected.likely, self._expected.possible
        near_s = likely.low[0], likely.high[0]
        seeds = [self._sharp, *self._dips(self._delay_scan(self._sharp, *near_s, 40), 2)]
        seeds += self._dips(self._delay_scan(nominal, likely.high[0], possible.high[0], 24), 1)
        if not readings.is_counter and readings.window_s is None:
            instant = self._sharp._replace(window_s=0.0)
            seeds += self._dips(self._delay_scan(instant, *near_s, 40), 2)
        if not readings.is_counter:
            windows_s = np.geomspace(readings.spacing_s / 8, possible.high[1], 12)
            delays_s = np.linspace(0, likely.high[0], 4)
            broad = [
                with_delay(delay_s, window_s, max(nominal.blur_s, window_s / 4, delays_s[1]))
                for window_s in windows_s
                for delay_s in delays_s
            ]
            seeds += self._dips(broad, 2)
        return seeds

    def seeds_around(self, best: Response) -> list[Response]:
        """Minima that lie whole loop periods away, for the window as one and for each edge."""
        sharp = best._replace(blur_s=min(best.blur_s, self._sharp.blur_s))
        reach_s = max(self._expected.likely.high[0], best.blur_s)
        line = self._delay_scan(sharp, best.delay_s - reach_s, best.delay_s + reach_s, 48)
        seeds = self._dips(line, 3)
        if not self.regression.readings.is_counter:
            moves_s = [each.delay_s - best.delay_s for each in line[::2]]
            for lag_change, window_change in ((0.5, 1.0), (0.5, -1.0), (0.0, 2.0)):
                change = np.array([lag_change, window_change, 0.0])
                seeds += self._dips([Response(*(sharp + move * change)) for move in moves_s], 2)
        fresh = [seed for seed in seeds if np.abs(np.subtract(seed, best)[:2]).max() > reach_s / 16]
        return sorted(fresh, key=lambda seed: self.regression.fit(seed).cost)[:3]

    def polish_all(self, seeds: list[Response]) -> list[Fit]:
        return sorted(map(self.polish, seeds), key=self._score)

    def polish(self, seed: Response) -> Fit:
        """Gauss-Newton steps, which leave the likely range only for a clearly better fit."""
        free = self._descend(seed, likely_only=False)
        if self._expected.likely.holds(free.response):
            return free
        confined = self._descend(free.response, likely_only=True)
        return min(confined, free, key=self._score)

    def _descend(self, seed: Response, likely_only: bool) -> Fit:
        bounds = self._expected.likely if likely_only else self._expected.possible
        fit = self.regression.fit(bounds.clip(seed))
        for _ in range(4 if likely_only else 10):
            curvature, slope = self._linearise(fit)
            step = np.zeros(3)
            step[self._axes] = -np.linalg.solve(curvature, slope)
            tries = (
                self.regression.fit(bounds.clip(Response(*(fit.response + step * part))))
                for part in ([1, 1, 1], [0.4, 0.4, 0.4], [1, 1, 0], [0.1, 0.1, 0.1])
            )
            better = next((each for each in tries if each.cost < fit.cost), None)
            if better is None:
                break
            gain, fit = self._deviance(fit.cost) - self._deviance(better.cost), better
            if gain < 0.3:
                break
        return fit

    def _linearise(self, fit: Fit) -> tuple[Floats, Floats]:
        """Half the cost's curvature and slope. The likely range's width limits a step."""
        blur_s = max(round(fit.response.blur_s / self._cell_s), 1) * self._cell_s
        steps_s = np.array([0.5, 1.0, max(round(0.2 * blur_s / self._cell_s), 1)]) * self._cell_s
        columns = []
        for axis in self._axes:
            moved = np.array([fit.response.lag_s, max(fit.response.window_s, self._cell_s), blur_s])
            moved[axis] += steps_s[axis]
            columns.append(
                (self.regression.fit(Response(*moved)).misfit - fit.misfit) / steps_s[axis]
            )
        jacobian = np.array(columns)
        width_s = (self._expected.likely.high - self._expected.likely.low)[self._axes]
        return jacobian @ jacobian.T + np.diag(4 / width_s**2), jacobian @ fit.misfit

    def _neighbours(self, fit: Fit) -> list[Response]:
        """Points at the edge of the minimum's basin, and across the likely range."""
        curvature, _ = self._linearise(fit)
        rise = (fit.cost + 0.1 * len(fit.target)) / self._independent
        covariance = np.linalg.inv(curvature) * rise
        found = []
        for axis, direction in zip(
            self._axes, covariance / np.sqrt(np.diag(covariance))[:, None], strict=True
        ):
            step = np.zeros(3)
            step[self._axes] = direction
            if axis == 2:
                step *= max(self._cell_s / (2 * step[2]), 1.0)
            found += [Response(*(fit.response + step * size)) for size in (-2.2, -1.3, 1.3, 2.2)]
        likely = self._expected.likely
        for fraction in np.linspace(0, 1, 9):
            across = likely.at(np.full(3, fraction))
            found.append(with_delay(across.delay_s, fit.response.window_s, fit.response.blur_s))
            found.append(fit.response._replace(blur_s=across.blur_s))
            if 1 in self._axes:
                found.append(fit.response._replace(window_s=across.window_s))
        found += [likely.at(number * _SCATTER % 1) for number in range(1, 8 * len(self._axes))]
        return [self._expected.possible.clip(response) for response in found]

    def _trial(self, response: Response) -> _Trial:
        fit = self.regression.fit(response)
        half_w = Z95 * np.sqrt(np.diag(np.linalg.inv(fit.precision)))[: len(fit.watts) - 1]
        watts = fit.watts[:-1]
        bounds = np.concatenate([watts + half_w, half_w - watts, [response.lag_s, -response.lag_s]])
        return _Trial(response, fit.cost, bounds, self._expected.likely.holds(response))

    def evidence_for(self, doubt: Doubt, best: Fit) -> _Evidence | None:
        """The best response under `doubt`, if that fits better than chance would allow."""
        wider = copy(self)
        wider.regression = self.regression.doubting(doubt)
        likely = self._expected.likely
        line = self._delay_scan(
            self._sharp, likely.low[0], likely.high[0], 24 if doubt == "pace" else 8
        )
        seeds = [best.response, *wider._dips(line, 1)]
        fit = wider.polish(min(map(wider.regression.fit, seeds), key=self._score).response)
        added = wider.regression.fitted_parameters(fit) - self.regression.fitted_parameters(best)
        strength = (
            self._score(best)
            - self._score(fit)
            - chi_square_above(max(added, 1.0) + 1, _FALSE_ALARMS)
        )
        return _Evidence(fit.response, float(strength)) if strength > 0 else None

    def rivals(self, best: Fit, minima: list[Response]) -> list[tuple[Response, float]]:
        responses = [best.response, self._expected.nominal, *minima, *self._neighbours(best)]
        trials = [self._trial(response) for response in dict.fromkeys(responses)]
        leader = trials[0]
        # Once the readings have refuted what was expected, it no longer rules anything out.
        rate = self._score if leader.is_likely else lambda trial: self._deviance(trial.cost)
        rises = [max(rate(trial) - rate(leader), 0.0) for trial in trials]
        plausible = [index for index, rise in enumerate(rises) if rise < RULED_OUT]

        # Of the plausible responses, those that push some power furthest are enough.
        bounds = np.array([trials[index].bounds_w for index in plausible])
        seconds = np.abs(self.regression.occupancy.total)
        stakes = (bounds.max(axis=0) - bounds[0]) * np.concatenate([seconds, seconds, [0.0, 0.0]])
        extremes = bounds.argmax(axis=0)[[-1, -2, *np.argsort(-stakes)]]
        chosen = [plausible[row] for row in dict.fromkeys(extremes.tolist()) if row][:_MOST_RIVALS]
        return [(trials[index].response, rises[index]) for index in chosen] + self._expected_rival(
            best
        )

    def _expected_rival(self, best: Fit) -> list[tuple[Response, float]]:
        """An unlikely response that fits only a little better may reflect the program instead."""
        if self._expected.likely.holds(best.response):
            return []
        likely = self._descend(self._sharp, likely_only=True)
        return [(likely.response, 0.0)] if likely.cost < _DECISIVE * best.cost else []
