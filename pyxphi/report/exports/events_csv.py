"""The run as CSV: a row per region instance, on the aligned clock."""

from collections.abc import Iterator
from pathlib import Path

from pyxphi.analysis.logs import RunLogs
from pyxphi.report.escaping import spreadsheet_text
from pyxphi.report.output_file import replacing
from pyxphi.report.slices import Label, SliceReader

_HEADER = "rank,thread,region,start_s,end_s,parent,depth,kind,open,continues\n"


def write_csv(logs: RunLogs, path: Path) -> list[str]:
    with replacing(path) as file:
        file.write(_HEADER)
        file.writelines(_lines(logs))
    return []


def _lines(logs: RunLogs) -> Iterator[str]:
    reader, lanes, labels = SliceReader(), list[str](), list[tuple[str, str]]()
    for slices in (slices for rank in logs.ranks for slices in reader.regions(rank)):
        lanes += [f"{lane.rank},{lane.number}" for lane in reader.lanes[len(lanes) :]]
        labels += map(_cells, reader.labels[len(labels) :])
        columns = (slices.start_ns, slices.end_ns, slices.lane, slices.label)
        for start_ns, end_ns, lane, label in zip(*(it.tolist() for it in columns), strict=True):
            name, rest = labels[label]
            yield f"{lanes[lane]},{name},{_seconds(start_ns)},{_seconds(end_ns)},{rest}\n"


def _cells(label: Label) -> tuple[str, str]:
    """The label's cells before the times, and after them."""
    place = f"{_cell(label.parent or '')},{label.depth},{label.kind}"
    return _cell(label.name), f"{place},{label.is_open:d},{label.continues:d}"


def _cell(text: str) -> str:
    """Quotes a text, also for semicolons, since spreadsheets in many locales split on them."""
    text = spreadsheet_text(text)
    return '"' + text.replace('"', '""') + '"' if set(text) & set('",;\t\r\n') else text


def _seconds(time_ns: int) -> str:
    """Writes a time in seconds exactly, which a float would not after some weeks."""
    whole_s, rest_ns = divmod(abs(time_ns), 1_000_000_000)
    return f"{'-' * (time_ns < 0)}{whole_s}.{rest_ns:09d}"
