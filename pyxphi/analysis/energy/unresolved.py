"""What can still be said of a region that the readings cannot separate from others."""

import math
from dataclasses import dataclass, field

import numpy as np

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.energy.estimate import Estimate, Interval, Sums, sums_of
from pyxphi.analysis.figure import Unavailable

_MOST_GROUPS = 32
_LONGEST_ADVICE = 30  # times the length of the run


@dataclass(frozen=True)
class Joint(Interval):
    """Regions whose own joules together are known."""

    regions: list[str] = field(hash=False)


def explain_unresolved(
    estimates: list[Estimate], sums: Sums, names: list[str], within: Floats, own: Floats
) -> tuple[dict[int, Unavailable], dict[int, Joint | None]]:
    """Returns the reason and the joint figure of each row of `within` that is unresolved.

    `sums` are those of `within`, and `own` lacks each region's children.
    """
    reasons, joints = {}, {}
    groups: list[tuple[Floats, Joint | None]] = []
    rows = np.flatnonzero(~sums.is_resolved)
    # A region joins with all the states that it has a part in, so that no state is divided.
    units = np.array(list({row.tobytes(): row for row in own > 0}.values()), np.float64)
    for row in rows[np.argsort(-sums.energy_j[rows], kind="stable")].tolist():
        covering = [joint for parts, joint in groups if np.all(parts >= within[row])]
        if not covering and len(groups) < _MOST_GROUPS:
            parts = _narrow_group(estimates, np.ceil(within[row]), units)
            members = np.flatnonzero((own @ parts > 0) & (own @ (1 - parts) == 0))
            (figure,) = sums_of(estimates, parts[None]).intervals
            joint = Joint(**vars(figure), regions=[names[member] for member in members])
            covering = [None if figure.energy_j is None else joint]
            groups.append((parts, covering[0]))
        reasons[row] = Unavailable(*_reason_and_remedy(sums, row, estimates, within[row]))
        joints[row] = covering[0] if covering else None
    return reasons, joints


def _narrow_group(estimates: list[Estimate], parts: Floats, units: Floats) -> Floats:
    """Adds to `parts` the regions that narrow its interval most, until that is narrow."""
    covariance = np.sum([each.covariance for each in estimates], axis=0) * len(estimates)
    energy_j = np.sum([each.energy_j for each in estimates], axis=0)
    readings = np.min([each.share_s / max(each.resolution_s, 1e-9) for each in estimates], axis=0)
    for step in range(len(units)):
        added = units * (1 - parts)
        added = added[added @ readings > 0]
        is_narrow = parts @ covariance @ parts <= (0.08 * (parts @ energy_j)) ** 2
        if (is_narrow and parts @ readings >= 1) or not len(added):
            break
        # The best partners are those whose errors are most nearly the opposite of the group's.
        deviations_j = np.sqrt(added @ covariance.diagonal()) + 1e-300
        opposed = added @ (covariance @ parts) / deviations_j
        parts = parts + added[np.argsort(opposed)[: 1 + step * step // 16]].max(axis=0)
    return parts


def _reason_and_remedy(
    sums: Sums, row: int, estimates: list[Estimate], parts: Floats
) -> tuple[str, str]:
    resolution_ms = 1e3 * max(each.resolution_s for each in estimates)
    half_width_j = sums.half_width_j[row]
    if sums.gap_j[row] > min(0.25 * half_width_j, sums.typical_j[row]):
        return (
            "too much of its time has no power samples",
            "see the sensor's gaps, and record again",
        )
    if sums.is_unseen[row]:
        return (
            f"below resolution: its calls add up to less than a reading ({resolution_ms:.3g} ms)",
            f"repeat it until it adds up to {20 * resolution_ms / 1e3:.2g} s or more",
        )
    sampling = [it.sampling_covariance for it in estimates if it.sampling_covariance is not None]
    sampling_j = 2 * sum(np.sqrt(abs(parts @ each @ parts)) for each in sampling)
    if sampling and (sampling_j > half_width_j / 2 or np.any(parts % 1)):
        return (
            "its samples are too few, or its calls too short, to tell its power from that of the "
            "functions around it",
            "raise --sample-hz, run for longer, or mark it as a region",
        )
    if np.all(parts < 0.999):
        return (
            "it is one of too many small call paths to fit",
            "record fewer regions, or leave out --functions",
        )
    vary = "vary how long or how often it runs from step to step"
    alone = f"run it alone for {max(20 * resolution_ms / 1e3, 1):.2g} s"
    apart_j = sum(np.ptp([parts @ j.energy_j for j in each.alternatives]) for each in estimates)
    if apart_j > half_width_j / 2:
        return (
            "several responses of the sensor fit the readings, with different results",
            f"record with the file that `pyxphi calibrate` writes, or {vary}",
        )
    # Noise leaves an interval that more readings narrow. Without any evidence it is the prior's.
    longer = (half_width_j / max(0.15 * sums.energy_j[row], 1e-100)) ** 2
    if half_width_j < 0.5 * sums.typical_j[row] and longer <= _LONGEST_ADVICE:
        return (
            "the readings are too few or too noisy to separate it from its neighbours",
            f"run about {math.ceil(longer)} times as long, or {alone}",
        )
    return (
        f"its share of a {resolution_ms:.3g} ms reading is too small or too steady to stand out",
        f"{vary}, or {alone}",
    )
