"""Counts, the roofline and the sampled profile as pandas tables."""

import pandas as pd

from pyxphi.analysis.counters.by_region import region_counts
from pyxphi.analysis.counters.figures import SIDES, counter_figures
from pyxphi.analysis.hot_lines import sampled_profile
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.roofline import roofline
from pyxphi.analysis.window import Window

_COUNT_COLUMNS = ["region", "side", "name", "is_derived", "value", "estimated"]
_ROOFLINE_COLUMNS = (
    "region time_s flops flops_source bytes bytes_source flops_per_byte flops_per_s bytes_per_s "
    "bound share_of_roof reason"
)
_FUNCTION_COLUMNS = ["language", "file", "function", "self_share", "total_share"]


def counters_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    rows = [
        (region, side, name, False, count and count.value, bool(count and count.estimated))
        for side in SIDES
        for region, counts in region_counts(logs, window, side).items()
        for name, count in counts.events.items()
    ]
    rows += [
        (region, side, name, True, value, name in figures["estimated"])
        for region, sides in counter_figures(logs, window)["regions"].items()
        for side, figures in sides.items()
        for name, value in figures.items()
        if name != "estimated"
    ]
    return pd.DataFrame(rows, columns=_COUNT_COLUMNS).astype({"value": float})


def roofline_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    result = roofline(logs, window)
    rows = [{"region": region, **point} for region, point in result["regions"].items()]
    frame = pd.DataFrame(rows, columns=_ROOFLINE_COLUMNS.split())
    frame.attrs["ceilings"] = result["ceilings"]
    return frame


def sampled_lines_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    columns = [*_FUNCTION_COLUMNS[:3], "line", "text", *_FUNCTION_COLUMNS[3:]]
    return pd.DataFrame(sampled_profile(logs, window)["lines"], columns=columns)


def sampled_functions_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    return pd.DataFrame(sampled_profile(logs, window)["functions"], columns=_FUNCTION_COLUMNS)
