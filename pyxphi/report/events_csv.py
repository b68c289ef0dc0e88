"""A row per region instance, on the aligned clock."""

from collections.abc import Iterator
from pathlib import Path

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.log.tables.regions import EVENT_CONTINUES, EVENT_OPEN, KINDS
from pyxphi.report.escaping import spreadsheet_text
from pyxphi.report.output_file import replacing

_HEADER = "rank,thread,region,start_s,end_s,parent,depth,kind,open,continues\n"


def write_csv(logs: RunLogs, path: Path) -> None:
    with replacing(path) as file:
        file.write(_HEADER)
        for rank in logs.ranks:
            file.writelines(_lines(rank))


def _lines(rank: AlignedRank) -> Iterator[str]:
    paths = rank.log.paths
    names = [_cell(name) for name in paths.name]
    places = [
        f"{names[parent]},{depth},{KINDS[kind]}"
        for parent, depth, kind in zip(paths.parent, paths.depth, paths.kind, strict=True)
    ]
    for events in rank.events():
        for start_ns, end_ns, path, thread, flags in events.tolist():
            yield (
                f"{rank.number},{thread},{names[path]},{_seconds(start_ns)},{_seconds(end_ns)},"
                f"{places[path]},{flags & EVENT_OPEN > 0:d},{flags & EVENT_CONTINUES > 0:d}\n"
            )


def _cell(text: str) -> str:
    """Semicolons are quoted too, since spreadsheets in many locales split on them."""
    text = spreadsheet_text(text)
    return '"' + text.replace('"', '""') + '"' if set(text) & set('",;\t\r\n') else text


def _seconds(time_ns: int) -> str:
    """Exact, which a float is not after some weeks."""
    whole_s, rest_ns = divmod(abs(time_ns), 1_000_000_000)
    return f"{'-' * (time_ns < 0)}{whole_s}.{rest_ns:09d}"
