"""One sensor's joules by state, with all that is needed for the interval of any sum of states."""

from dataclasses import dataclass, replace

import numpy as np

from pyxphi.analysis.energy.arrays import Bools, Floats
from pyxphi.analysis.energy.baseline import Baseline
from pyxphi.analysis.energy.search import Found


@dataclass(frozen=True)
class Sums:
    """Figures of several sums of states. Adding two gives those of both sensors together.

    Bounds are added as they are, since the errors of two sensors may well go the same way.
    """

    energy_j: Floats
    low_j: Floats
    high_j: Floats
    typical_j: Floats  # at the sensor's mean power
    modelled_j: Floats  # the part of `typical_j` that is placed by fitted powers, not by readings
    unseen_j: Floats  # the part of `typical_j` that is below the sensor's resolution
    power_w: Floats  # while every rank is in these states
    baseline_j: Floats  # NaN without idle time, like the two below
    dynamic_low_j: Floats
    dynamic_high_j: Floats
    gap_j: Floats  # what the gaps in the samples would add at the sensor's mean power

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    @property
    def doubt_j(self) -> Floats:
        """The longer side of the interval."""
        return np.maximum(self.high_j - self.energy_j, self.energy_j - self.low_j)

    @property
    def is_integrated(self) -> Bools:
        return self.modelled_j <= 0.1 * self.typical_j

    @property
    def is_resolved(self) -> Bools:
        """Known to within a fifth; a figure near 0, to within a twentieth of the mean power."""
        tolerance_j = np.maximum(0.2 * self.energy_j, 0.05 * self.typical_j)
        return (self.doubt_j <= tolerance_j) & (self.unseen_j <= 0.25 * self.typical_j)


@dataclass(frozen=True)
class Estimate:
    energy_j: Floats  # per state
    model_j: Floats  # the same before it was scaled to the measured total
    spread: Floats  # see regression.py
    reliance_s: Floats  # how each state's joules change with each fitted power
    share_s: Floats  # each state's share of the time that has readings
    gap_s: Floats  # and of the time that has none
    side_by_side: Bools
    is_steady: Bools  # its share of a reading never varies, so more readings would not help
    found: Found
    resolution_s: float  # the longer of a reading's window and the time between two
    readings: int
    mean_w: float
    peak_w: float
    baseline: Baseline | None = None

    def combined(self, membership: Floats) -> "Estimate":
        """States merged as a matrix of zeros and ones says, a row per state."""
        return replace(
            self,
            energy_j=self.energy_j @ membership,
            model_j=self.model_j @ membership,
            spread=membership.T @ self.spread @ membership,
            reliance_s=membership.T @ self.reliance_s,
            share_s=self.share_s @ membership,
            gap_s=self.gap_s @ membership,
            side_by_side=self.side_by_side @ membership > 0,
            is_steady=(self.share_s * ~self.is_steady) @ membership <= 0,
        )

    def sums(self, parts: Floats) -> Sums:
        """`parts` has a row per sum, holding the fraction of each state's time that it takes."""
        share_s, gap_s = parts @ self.share_s, parts @ self.gap_s
        half_j = np.sqrt(np.maximum(((parts @ self.spread) * parts).sum(axis=1), 0))
        # Nothing says how a state's joules divide between the parts of its time.
        divided_s = np.minimum(parts, 1 - parts) @ self.share_s
        half_j = (half_j + divided_s * self.peak_w) * (share_s > 0)
        energy_j, model_j = parts @ self.energy_j, parts @ self.model_j
        ceiling_j = max(self.energy_j.sum(), self.model_j.sum()) + np.sqrt(abs(self.spread.sum()))
        high_j = np.minimum(np.maximum(energy_j, model_j) + half_j, ceiling_j)
        reliance_s = np.abs(parts @ self.reliance_s).sum(axis=1) / 2 + divided_s
        is_unseen = (share_s < self.resolution_s) & (reliance_s > 0.25 * share_s)
        low_j = np.maximum(np.minimum(energy_j, model_j) - half_j, 0)
        high_j += gap_s * self.peak_w
        idle = self.baseline or Baseline(np.nan, np.nan, np.nan, 0.0)
        return Sums(
            energy_j=energy_j,
            low_j=low_j,
            high_j=high_j,
            power_w=np.divide(energy_j, share_s, out=np.zeros(len(parts)), where=share_s > 0),
            baseline_j=share_s * idle.watts,
            dynamic_low_j=low_j - share_s * idle.high_w,
            dynamic_high_j=high_j - share_s * idle.low_w,
            typical_j=share_s * self.mean_w,
            modelled_j=reliance_s * (share_s > 0) * self.mean_w,
            unseen_j=share_s * is_unseen * self.mean_w,
            gap_j=gap_s * self.mean_w,
        )
