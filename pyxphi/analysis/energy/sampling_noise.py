"""The error in sampled states' joules that comes from the sampling itself.

The fit takes the loads for exact. But a state's time is known only to a sample at each end of a
visit, and visits that are shorter than the gap between samples pull its fitted power towards its
neighbours'. Both errors move joules between a branch of the call tree and its neighbours, and
leave the total alone. docs/energy-model.md has the formulas.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from pyxphi.analysis.arrays import NS_PER_S, Bools, Floats, Ints
from pyxphi.analysis.energy.activity import LoadNoise
from pyxphi.analysis.energy.estimate import Estimate, StateJoules
from pyxphi.analysis.energy.occupancy import OUTSIDE
from pyxphi.analysis.samples.stacks import ThreadSamples
from pyxphi.analysis.spans import Spans

# Variances of a count of samples: from an edge that is anywhere between two of them, and further
# from a visit of one sample, which may stand for any number of visits that were missed.
_EDGE_VARIANCE, _LONE_VARIANCE = 1 / 12, 1.5
_UNKNOWN_CONTRAST = 0.35  # of the mean power: the deviation of a difference that nothing shows
_LEAST_CONTRAST, _LEAST_CONTRAST_IN_ERRORS = 0.02, 4.0
_LONE_AT_RANDOM = 0.5  # the least part of visits that are one sample long, if all order is chance
_SAFE_CYCLE = 32  # in samples: a longer cycle is less and less likely to be a beat of a quick loop
_EXCERPT, _LONGEST_PATTERN = 8192, 64
_NORMAL_QUANTILE = float(special.ndtri(0.975))


@dataclass
class Sequences:
    """In which order the states were sampled within the window."""

    triples: Counter[tuple[int, ...]] = field(default_factory=Counter)  # before, at, and after
    excerpt: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # of one thread
    edges: Counter[tuple[int, ...]] = field(default_factory=Counter)  # in the whole program
    samples: int = 0
    sampled_s: float = 0.0

    def add(self, samples: ThreadSamples, window: Spans) -> None:
        states, is_inside = samples.label, window.contains(samples.time_ns)
        has_run_on = np.diff(samples.time_ns) < 2 * np.maximum(
            samples.weight[1:], samples.weight[:-1]
        )
        before = np.append(states[0], np.where(has_run_on, states[:-1], OUTSIDE))
        after = np.append(np.where(has_run_on, states[1:], OUTSIDE), states[-1])
        self.triples.update(_counted(before[is_inside], states[is_inside], after[is_inside]))
        self.edges.update(
            _counted(states, after) + _counted(before[before == OUTSIDE], states[before == OUTSIDE])
        )
        self.samples += len(states)
        self.sampled_s += float(samples.weight.sum()) / NS_PER_S
        self.excerpt = max(self.excerpt, states[is_inside][:_EXCERPT], key=len)

    def load_noise(self, states: int, ranks: int, program_s: float) -> LoadNoise:
        """Each edge between two states gives the one some time that belongs to the other."""
        gap_s, edges = self.sampled_s / max(self.samples, 1), np.zeros((states, states))
        for (first, second), count in self.edges.items():
            edges[first, second] += count
            edges[second, first] += count
        variances_s2 = (np.diag(edges.sum(axis=1)) - edges) * _EDGE_VARIANCE * gap_s**2
        return LoadNoise(variances_s2 / ranks**2 / program_s, gap_s)


def _counted(*columns: Ints) -> Counter[tuple[int, ...]]:
    """Counts the distinct rows of some columns."""
    shape = [int(column.max(initial=0)) + 1 for column in columns]
    keys, counts = np.unique(np.ravel_multi_index(columns, shape), return_counts=True)
    rows = map(tuple, np.column_stack(np.unravel_index(keys, shape)).tolist())
    return Counter(dict(zip(rows, counts.tolist(), strict=True)))


@dataclass(frozen=True)
class _Visits:
    """How one branch alternates with the rest of the branch around it."""

    inside: Bools
    beside: Bools
    neighbours: Floats  # by state, its part of the edges
    samples: float
    count: float
    lone: float  # the visits of one sample
    in_step: float  # the part of its samples that edges in step with the sampler may misplace

    @property
    def time_error(self) -> float:
        """The standard deviation of its time, as a part of that."""
        variance = 2 * self.count * _EDGE_VARIANCE + self.lone * _LONE_VARIANCE
        return float(np.sqrt(variance / self.samples**2 + self.in_step**2 * _EDGE_VARIANCE))


def with_sampling_noise(
    estimate: Estimate, sequences: Sequences, branches: tuple[Bools, Bools], is_fitted: bool
) -> Estimate:
    """Widens the intervals. A modelled power is not fitted, so only the times are in doubt."""
    best, share_s = estimate.alternatives[0], estimate.share_s
    covariance = np.zeros_like(best.covariance)
    for visits in _visits_of(sequences, *branches):
        own_s, beside_s = float(share_s @ visits.inside), float(share_s @ visits.beside)
        partners = visits.neighbours * (share_s > 0)
        if not (own_s and partners.any()):
            continue
        gains, losses = share_s * visits.inside / own_s, partners / partners.sum()
        error_j = visits.time_error * abs(best.energy_j @ visits.inside)
        if is_fitted:
            contrasts = (gains - np.eye(len(gains))) / np.maximum(share_s, 1e-300)
            cycle = visits.samples * (1 + beside_s / own_s) / visits.count
            error_w = _contrast_error_w(
                best, contrasts[losses > 0], losses[losses > 0], visits, cycle, estimate.mean_w
            )
            error_j = np.hypot(error_j, error_w * own_s * beside_s / (own_s + beside_s))
        covariance += error_j**2 * np.outer(gains - losses, gains - losses)
    widened = [
        replace(it, covariance=it.covariance + covariance, quantile=it.quantile or _NORMAL_QUANTILE)
        for it in estimate.alternatives
    ]
    return replace(estimate, alternatives=widened, sampling_covariance=covariance)


def _contrast_error_w(
    joules: StateJoules,
    contrasts: Floats,
    weights: Floats,
    visits: _Visits,
    cycle: float,
    mean_w: float,
) -> float:
    """The standard deviation of the true difference in power, about the fitted one.

    A row of `contrasts` turns the states' joules into the difference to one neighbour.
    A loop that beats with the sampler looks like long visits of equal power. So visits are taken
    to be as long as they look only if the readings follow them.
    """
    fitted_w = float(weights @ np.abs(contrasts @ joules.energy_j))
    noise_w = float(
        weights @ np.sqrt(np.abs((contrasts @ joules.covariance * contrasts).sum(axis=1)))
    )
    unknown_w = _UNKNOWN_CONTRAST * mean_w
    lost = min((visits.lone / visits.count / _LONE_AT_RANDOM) ** 2, 1.0)
    if fitted_w < max(_LEAST_CONTRAST * mean_w, _LEAST_CONTRAST_IN_ERRORS * noise_w):
        return unknown_w * max(lost, min(_SAFE_CYCLE / cycle, 1.0))
    return min(fitted_w * lost / max(1 - lost, 1e-9), max(unknown_w, fitted_w))


def _visits_of(sequences: Sequences, branches: Bools, around: Bools) -> list[_Visits]:
    counts = np.array(list(sequences.triples.values()), np.float64)
    before, at, after = np.array(list(sequences.triples), np.int64).reshape(-1, 3).T
    found = []
    for inside, outer in zip(branches, around, strict=True):
        beside, own = outer & ~inside, counts * inside[at]
        edges = sum(np.bincount(it, own * beside[it], len(inside)) for it in (before, after))
        if np.any(edges):
            lone = float(own @ (beside[before] & beside[after]))
            in_step = _in_step(inside[sequences.excerpt])
            count = float(np.sum(edges)) / 2
            found.append(
                _Visits(inside, beside, np.asarray(edges), own.sum(), count, lone, in_step)
            )
    return found


def _in_step(is_inside: Bools) -> float:
    """Returns how many edges share one error, as a part of the branch's samples.

    A loop whose period is a multiple of the sampler's is met at the same places each time. Its
    pattern of samples then repeats, and changes only as an edge drifts past a sample.
    """
    edges = np.count_nonzero(np.diff(is_inside))
    lags = range(1, min(_LONGEST_PATTERN, len(is_inside) // 2) + 1)
    changes = min((np.count_nonzero(is_inside[n:] != is_inside[:-n]) for n in lags), default=edges)
    return float((edges - changes) / (1 + changes) / max(int(is_inside.sum()), 1))
