"""The timeline as the page's script reads it: templates/timeline_data.js is the other half."""

import base64
import functools
import json
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyxphi.report.section import Report
from pyxphi.report.slices import Label
from pyxphi.report.timeline.build import Lane, Limits, Timeline, build_timeline
from pyxphi.report.timeline.lanes import Style
from pyxphi.report.timeline.power import Curve
from pyxphi.report.wording import shortened

PAGE_LIMITS = Limits(slices=600_000, bins=4096, bins_in_all=500_000, power_steps=20_000)
MOST_BYTES = 7_500_000  # with Plotly's 5 MB and the tables, a page stays under 15 MB

_FEWEST_SLICES = 1000
_name = functools.partial(shortened, longest=2000)  # the page shortens names to the room it has


def packed_timeline(report: Report) -> tuple[Timeline, str]:
    """Builds and packs the timeline, again with lower limits if it compresses too badly."""
    limits = PAGE_LIMITS
    while True:
        timeline = build_timeline(report, limits)
        packed = _pack(timeline)
        if len(packed) <= MOST_BYTES or limits.slices < _FEWEST_SLICES:
            return timeline, packed
        factor = 0.85 * MOST_BYTES / len(packed)
        limits = Limits(*(int(factor * limit) + 1 for limit in limits))


def _pack(timeline: Timeline) -> str:
    """Base 64 of deflated JSON, a zero byte, and the columns that the JSON gives the lengths of."""
    used = np.unique(np.concatenate([lane.slices["label"] for lane in timeline.lanes]))
    levels = np.array([timeline.styles[number].level for number in used], np.intp)
    columns: dict[str, list[Any]] = {
        name: [] for name in ("starts", "lengths", "labels", "percent", "edges", "milliwatts")
    }
    selection = timeline.selection
    description = {
        "span": timeline.span_ns,
        "bins": timeline.bins,
        "stretches": selection and selection.stretches_ns,
        "groups": [group._replace(name=_name(group.name))._asdict() for group in timeline.groups],
        "usedGroups": timeline.used_groups(),
        "labels": [_label(timeline.labels[number], timeline.styles[number]) for number in used],
        "lanes": [_lane(lane, used, levels, columns) for lane in timeline.lanes],
        "panels": [
            {"title": panel.title, "curves": [_curve(curve, columns) for curve in panel.curves]}
            for panel in timeline.panels
        ],
    }
    planes = {name: _byte_planes(parts) for name, parts in columns.items()}
    description["columns"] = [(name, *each.shape) for name, each in planes.items()]
    whole = b"".join([json.dumps(description).encode(), b"\0", *map(bytes, planes.values())])
    return base64.b64encode(zlib.compress(whole)).decode()


def _label(label: Label, style: Style) -> tuple[Any, ...]:
    details = dict.fromkeys(filter(None, (label.category, label.kind, label.remark)))
    return _name(label.name), ", ".join(details), *style, label.is_leaf


def _lane(lane: Lane, used: Any, levels: Any, columns: dict[str, list[Any]]) -> dict[str, Any]:
    labels = used.searchsorted(lane.slices["label"])
    order = np.lexsort((lane.slices["start_ns"], levels[labels]))
    slices, labels = lane.slices[order], labels[order]
    columns["starts"].append(_zigzag(np.diff(slices["start_ns"], prepend=0)))
    columns["lengths"].append(np.maximum(slices["end_ns"] - slices["start_ns"], 0))
    columns["labels"].append(labels)
    binned = []
    if lane.percent is not None:
        binned = np.flatnonzero(lane.percent.any(axis=1)).tolist()
        columns["percent"].append(lane.percent[binned].ravel())
    return {
        "rank": lane.rank,
        "node": lane.node,
        "kind": lane.kind,
        "name": _name(lane.name),
        "shortName": _name(lane.short_name),
        "cut": lane.cut_ns,
        "rows": np.column_stack(np.unique(levels[labels], return_counts=True)).tolist(),
        "binned": binned,
    }


def _curve(curve: Curve, columns: dict[str, list[Any]]) -> dict[str, Any]:
    columns["edges"].append(_zigzag(np.diff(curve.edges_ns, prepend=0)))
    milliwatts = _zigzag(np.rint(1000 * np.nan_to_num(curve.watts)))
    columns["milliwatts"].append(np.where(np.isnan(curve.watts), 0, milliwatts + 1))
    return {"name": curve.name, "colour": curve.colour, "steps": len(curve.watts)}


def _zigzag(numbers: ArrayLike) -> Any:
    """Encodes 0, -1, 1, -2 as 0, 1, 2, 3, so that small numbers of either sign have few bytes."""
    whole = np.asarray(numbers).astype(np.int64)
    return (whole << 1) ^ (whole >> 63)


def _byte_planes(parts: list[Any]) -> Any:
    """Shuffles numbers into [byte, number], since like bytes compress well together."""
    numbers = np.concatenate([np.empty(0, np.int64), *parts]).astype("<u8")
    width = (int(numbers.max(initial=0)).bit_length() + 7) // 8
    return np.ascontiguousarray(numbers.view(np.uint8).reshape(-1, 8).T[:width])
