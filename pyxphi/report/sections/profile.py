"""Time by region."""

from collections.abc import Iterator

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.overview import instrumenting_cost_s
from pyxphi.analysis.profile import NS_PER_S, RegionTimes, flat_profile
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import figure, heading, line, percent, table

_MOST_ESSENTIAL_ROWS = 14
_NO_REGIONS = "No regions: mark some with pyxphi.region, or record with --functions."


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    regions = flat_profile(logs, window)
    if not regions:
        yield line(_NO_REGIONS)
        return
    shown = sorted(regions[:_MOST_ESSENTIAL_ROWS], key=lambda region: -region.total_ns)
    yield heading("Time per rank, children included")
    yield table(
        ("region", "calls", "min s", "mean s", "max s", "% of time"),
        (_spread_row(region, window) for region in shown),
    )
    if len(regions) > len(shown):
        yield line(f"and {len(regions) - len(shown)} more with less own time: --show profile")


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    regions = flat_profile(logs, window)
    yield heading("Flat profile, summed over ranks")
    if not regions:
        yield line(_NO_REGIONS)
        return
    headers = ("region", "%", "cumul. s", "self s", "calls", "self/call", "total/call")
    yield table(headers, _flat_rows(regions))
    if (cost_s := instrumenting_cost_s(logs, window)) is not None:
        yield line(f"Recording these calls took about {figure(cost_s, 2)} s, which is included.")


def _label(region: RegionTimes) -> str:
    return f"{region.name} (open)" if region.open_calls else region.name


def _spread_row(region: RegionTimes, window: Window) -> list[str]:
    by_rank_s = region.total_ns_by_rank / NS_PER_S
    share = by_rank_s.mean() * NS_PER_S / window.length_ns if window.length_ns else None
    spread = (by_rank_s.min(), by_rank_s.mean(), by_rank_s.max())
    calls = region.calls / len(by_rank_s)
    return [
        _label(region),
        f"{calls:,.{0 if calls.is_integer() else 1}f}",
        *map(figure, spread),
        percent(share),
    ]


def _flat_rows(regions: list[RegionTimes]) -> Iterator[list[str]]:
    all_self_ns, cumulative_ns = sum(region.self_ns for region in regions), 0
    for region in regions:
        cumulative_ns += region.self_ns
        outermost_calls = region.calls - region.recursive_calls
        yield [
            _label(region),
            percent(region.self_ns / all_self_ns if all_self_ns else None),
            figure(cumulative_ns / NS_PER_S),
            figure(region.self_ns / NS_PER_S),
            f"{region.calls:,}",
            figure(region.self_ns / NS_PER_S / region.calls if region.calls else None, 3),
            figure(region.total_ns / NS_PER_S / outermost_calls if outermost_calls else None, 3),
        ]
