"""What can still be said of a region that the readings cannot separate from others."""

import math
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.energy.estimate import Estimate, Sums

_MOST_GROUPS = 32
_LONGEST_ADVICE = 30  # times the length of the run


@dataclass(frozen=True)
class Group:
    """Regions whose energy together is known. `members` are rows of the matrix of own parts."""

    members: list[int]
    parts: Floats


def joint_groups(estimates: list[Estimate], wanted: Floats, own: Floats) -> list[Group | None]:
    """For each row of `wanted`, a small set of regions that contains it and has a narrow interval.

    `own` has a row for each region's own time, without its children.
    """
    sizes = [math.sqrt(np.trace(each.spread)) + 1e-300 for each in estimates]
    spread = sum(sizes) * np.sum([e.spread / s for e, s in zip(estimates, sizes, strict=True)], 0)
    energy_j = np.sum([each.energy_j for each in estimates], axis=0)
    shortest = min(estimates, key=lambda each: each.share_s.sum() / each.resolution_s)
    readings = shortest.share_s / shortest.resolution_s
    # A region joins with all the states that it has a part in, so that no state is divided.
    distinct = {row.tobytes(): row for row in own > 0}
    units = np.array([distinct[key] for key in sorted(distinct)], np.float64)
    units_spread = units @ spread

    groups: list[Group] = []
    chosen: list[Group | None] = [None] * len(wanted)
    for row in np.argsort(-(wanted @ energy_j)):
        known = next((group for group in groups if np.all(group.parts >= wanted[row])), None)
        if known is None and len(groups) < _MOST_GROUPS:
            parts = _grow(np.ceil(wanted[row]), units, units_spread, spread, energy_j, readings)
            members = np.flatnonzero((own @ parts > 0) & (own @ (1 - parts) == 0))
            known = Group(members.tolist(), parts)
            groups.append(known)
        chosen[row] = known
    return chosen


def _grow(
    parts: Floats,
    units: Floats,
    units_spread: Floats,
    spread: Floats,
    energy_j: Floats,
    readings: Floats,
) -> Floats:
    """Adds the units that narrow the interval most, until it is narrow."""
    added, added_spread, joining = units.copy(), units_spread.copy(), np.flatnonzero(parts)
    for step in range(len(units)):
        if parts @ spread @ parts <= (0.1 * (parts @ energy_j)) ** 2 and parts @ readings >= 1:
            break
        # Only the few units that lose a state to the group need their products mended.
        touched = np.flatnonzero(added[:, joining].any(axis=1))
        added_spread[touched] -= added[np.ix_(touched, joining)] @ spread[joining]
        added[:, joining] = 0
        useful = np.flatnonzero(added @ readings > 0)
        if not len(useful):
            break
        # The unit whose error is most nearly the opposite of the group's.
        own_spread = np.einsum("ij,ij->i", added_spread, added)
        opposed = added_spread @ parts / np.sqrt(np.abs(own_spread) + 1e-300)
        # But one that is itself in doubt is the likelier partner, and tells more.
        opposed *= np.where(own_spread > (0.2 * (added @ energy_j)) ** 2, 1.0, 0.5)
        gained = added[useful[np.argsort(opposed[useful])[: 1 + step * step // 16]]].max(axis=0)
        parts, joining = parts + gained, np.flatnonzero(gained)
    return parts


def explain(sums: Sums, row: int, estimates: list[Estimate], parts: Floats) -> tuple[str, str]:
    """Why a row, which has these `parts` of the states, is unresolved, and what would help."""
    resolution_ms = 1e3 * max(each.resolution_s for each in estimates)
    half_j = sums.doubt_j[row]
    if sums.gap_j[row] > min(0.25 * half_j, sums.typical_j[row]):
        return (
            "too much of its time has no power samples",
            "see the sensor's gaps, and record again",
        )
    if sums.unseen_j[row] > 0.25 * sums.typical_j[row]:
        return (
            f"below resolution: its calls add up to less than a reading ({resolution_ms:.3g} ms)",
            f"repeat it until it adds up to {20 * resolution_ms / 1e3:.2g} s or more",
        )
    if np.all(parts < 0.999):
        return (
            "it is one of too many small call paths to fit",
            "record fewer regions, or leave out --functions",
        )
    alone = f"run it alone for {max(20 * resolution_ms / 1e3, 1):.2g} s"
    if any("shape" in each.found.doubts for each in estimates):
        return (
            "the power changes within the calls of a short region",
            f"mark the parts of the longer phases as regions, or {alone}",
        )
    # Noise leaves an interval that more readings narrow. Without any evidence it is the prior's.
    longer = (half_j / max(0.15 * sums.energy_j[row], 0.04 * sums.typical_j[row], 1e-100)) ** 2
    is_steady = all(parts @ (each.share_s * ~each.is_steady) <= 0 for each in estimates)
    if half_j < 0.5 * sums.typical_j[row] and longer <= _LONGEST_ADVICE and not is_steady:
        return (
            "the readings are too few or too noisy to separate it from its neighbours",
            f"run about {math.ceil(longer)} times as long, or {alone}",
        )
    return (
        f"its share of a {resolution_ms:.3g} ms reading is too small or too steady to stand out",
        f"vary how long or how often it runs from step to step, or {alone}",
    )
