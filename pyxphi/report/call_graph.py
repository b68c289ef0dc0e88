"""The butterfly's rows: each region between its callers and its callees."""

from collections import defaultdict
from typing import NamedTuple

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import CallEdge, butterfly, flat_profile
from pyxphi.analysis.window import Window

TOP = "(top)"  # calls the outermost regions


class Butterfly(NamedTuple):
    callers: list[CallEdge]
    own: CallEdge  # all of the region's calls
    callees: list[CallEdge]


def butterflies(logs: RunLogs, window: Window) -> list[Butterfly]:
    """The largest total first."""
    callers: dict[str, list[CallEdge]] = defaultdict(list)
    callees: dict[str | None, list[CallEdge]] = defaultdict(list)
    for edge in butterfly(logs, window):
        callers[edge.callee].append(edge)
        callees[edge.caller].append(edge)
    found = []
    for region in sorted(flat_profile(logs, window), key=lambda region: -region.total_ns):
        calls = (region.calls - region.recursive_calls, region.recursive_calls)
        own = CallEdge(None, region.name, *calls, region.total_ns, region.self_ns)
        found.append(Butterfly(callers[region.name], own, callees[region.name]))
    return found
