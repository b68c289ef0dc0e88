"""The flat profile."""

from collections.abc import Iterator

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.overview import instrumenting_cost_s
from pyxphi.analysis.profile import NS_PER_S, RegionTimes, flat_profile
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import NO_REGIONS, figure, percent


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    regions = flat_profile(logs, window)
    yield heading("Flat profile, summed over ranks")
    if not regions:
        yield line(f"No regions. {NO_REGIONS}")
        return
    headers = ("region", "%", "cumul. s", "self s", "calls", "self/call", "total/call")
    yield table(headers, _flat_rows(regions))
    yield from map(line, cost_notes(logs, window))


def cost_notes(logs: RunLogs, window: Window) -> Iterator[str]:
    if (cost_s := instrumenting_cost_s(logs, window)) is not None:
        yield f"Recording these calls took about {figure(cost_s, 2)} s, which is included."


def region_label(region: RegionTimes) -> str:
    return f"{region.name} (open)" if region.open_calls else region.name


def _flat_rows(regions: list[RegionTimes]) -> Iterator[list[str]]:
    all_self_ns, cumulative_ns = sum(region.self_ns for region in regions), 0
    for region in regions:
        cumulative_ns += region.self_ns
        outermost_calls = region.calls - region.recursive_calls
        yield [
            region_label(region),
            percent(region.self_ns / all_self_ns if all_self_ns else None),
            figure(cumulative_ns / NS_PER_S),
            figure(region.self_ns / NS_PER_S),
            f"{region.calls:,}",
            figure(region.self_ns / NS_PER_S / region.calls if region.calls else None, 3),
            figure(region.total_ns / NS_PER_S / outermost_calls if outermost_calls else None, 3),
        ]
