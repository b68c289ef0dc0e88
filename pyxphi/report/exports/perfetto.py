"""The run as Chrome's JSON trace format, which Perfetto opens."""

import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyxphi.analysis.logs import RunLogs
from pyxphi.report.exports.power import PowerTrack, power_tracks
from pyxphi.report.exports.sorting import MessageEnd, Slice, Trace, sorted_trace
from pyxphi.report.output_file import replacing
from pyxphi.report.slices import Label, Lane


def write_perfetto(logs: RunLogs, path: Path) -> list[str]:
    """Writes one JSON file, and returns remarks on what the trace lacks."""
    with replacing(path) as file, sorted_trace(logs) as trace:
        events = _Events(logs, trace)
        file.write('{"displayTimeUnit":"ns","traceEvents":[')
        separator = "\n"
        for event in events.all():
            file.write(separator + event)
            separator = ",\n"
        about = {"program_start_ns": trace.shift_ns, "complete": logs.complete}
        file.write(f'\n],"otherData":{json.dumps(about)}}}\n')
    if events.undrawn:
        trace.remarks.append(
            f"{events.undrawn} messages have no arrow: they took less time than the clocks resolve"
        )
    return trace.remarks


class _Events:
    def __init__(self, logs: RunLogs, trace: Trace) -> None:
        self._logs, self._trace = logs, trace
        self.undrawn = 0
        # Perfetto takes 0 for the idle task, and a thread with its process's id for the main one.
        self._ids = itertools.count(logs.size + 1)
        self._labels = [_label_fields(label) for label in trace.labels]

    def all(self) -> Iterator[str]:
        for rank in self._logs.ranks:
            yield _naming("process", f"rank {rank.number} on {rank.node}", pid=rank.number + 1)
        for lane, items in self._trace.by_lane():
            yield from self._lane(lane, items)
        nodes: dict[str, int] = {}
        for track in power_tracks(self._logs, self._trace.shift_ns):
            if track.node not in nodes:
                nodes[track.node] = next(self._ids)
                yield _naming("process", f"power of {track.node}", pid=nodes[track.node])
            yield from self._power(track, nodes[track.node])

    def _lane(self, lane: Lane, items: Iterator[Slice | MessageEnd]) -> Iterator[str]:
        places: list[str] = []  # by level
        for item in items:
            level = item.level
            if level == len(places):
                ids = {"pid": lane.rank + 1, "tid": next(self._ids)}
                places.append(json.dumps(ids, separators=(",", ":"))[1:-1])
                name = f"{lane.device}: {lane.name}" if lane.device else lane.name
                yield _naming("thread", f"{name} (overlap {level})" if level else name, **ids)
            if isinstance(item, Slice):
                yield self._slice(item, places[level])
            elif item.can_be_drawn:
                phase = '"s"' if item.is_send else '"f","bp":"e"'
                arrow = f'"name":"message","cat":"mpi","id":{item.number + 1}'
                envelope = f'"args":{{"tag":{item.tag},"bytes":{item.bytes}}}'
                yield f'{{"ph":{phase},{places[0]},"ts":{_us(item.time_ns)},{arrow},{envelope}}}'
            else:
                self.undrawn += item.is_send

    def _slice(self, item: Slice, place: str) -> str:
        naming, remark = self._labels[item.label]
        details = [*remark, f'"bytes":{item.bytes}'] if item.bytes else remark
        arguments = f',"args":{{{",".join(details)}}}' if details else ""
        return _complete(place, item.start_ns, item.end_ns, naming + arguments)

    def _power(self, track: PowerTrack, process: int) -> Iterator[str]:
        """Gives a counter track, and a lane for its gaps, since such a track cannot be broken."""
        counter = f'"ph":"C","pid":{process},"name":{json.dumps(track.name)}'
        gap_lane = 0
        for (time_ns, watts), (end_ns, _) in itertools.pairwise(track.steps()):
            if not math.isnan(watts):
                yield f'{{{counter},"ts":{_us(time_ns)},"args":{{"W":{watts:.7g}}}}}'
                continue
            if not gap_lane:
                gap_lane = next(self._ids)
                yield _naming("thread", f"gaps in {track.name}", pid=process, tid=gap_lane)
            place = f'"pid":{process},"tid":{gap_lane}'
            yield _complete(place, time_ns, end_ns, '"name":"no readings","cat":"power"')


def _label_fields(label: Label) -> tuple[str, list[str]]:
    naming = f'"name":{json.dumps(label.name)},"cat":"{label.category}"'
    return naming, [f'"remark":{json.dumps(label.remark)}'] if label.remark else []


def _naming(what: str, name: str, **ids: Any) -> str:
    return json.dumps({"ph": "M", "name": f"{what}_name", **ids, "args": {"name": name}})


def _complete(place: str, start_ns: int, end_ns: int, fields: str) -> str:
    return f'{{"ph":"X",{place},"ts":{_us(start_ns)},"dur":{_us(end_ns - start_ns)},{fields}}}'


def _us(time_ns: int) -> str:
    """Writes a time in microseconds exactly, which a float would not."""
    return f"{time_ns // 1000}.{time_ns % 1000:03}"
