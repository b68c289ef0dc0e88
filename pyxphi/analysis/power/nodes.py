"""One node's sensors: gathered from its ranks' files, merged, and marked as counted or not."""

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.power.clock import clock_errors_ns, on_aligned_clock, quickest_pings
from pyxphi.analysis.power.curve import curve_of
from pyxphi.analysis.power.readings import clean, impossible_w
from pyxphi.analysis.power.series import PowerSeries, Sensor, read_series
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import whole_program
from pyxphi.log import counted_sensors
from pyxphi.log.contents import BATCH_ROWS, Rows
from pyxphi.log.possible_power import Observation
from pyxphi.log.tables import calibration
from pyxphi.log.tables.power import Description

_MOSTLY_KNOWN = 0.6


@dataclass(frozen=True)
class Piece:
    """A sensor's table in the file of one of its owners. Iterating over it reads its batches."""

    rank: AlignedRank
    table: str
    description: Description

    def __len__(self) -> int:
        return self.rank.log.length(self.table)

    def __iter__(self) -> Iterator[Rows]:
        for rows in self.rank.batches(self.table):
            yield rows if self.pings is None else on_aligned_clock(rows, self.pings)

    @functools.cached_property
    def pings(self) -> Rows | None:
        batches = self.rank.batches(self.description.clock_table or "")
        quickest = [quickest_pings(rows) for rows in batches]
        return np.concatenate(quickest) if quickest else None

    @functools.cached_property
    def first_rows(self) -> Rows:
        return self.rank.read(self.table, 0, BATCH_ROWS)


@dataclass(frozen=True)
class Integral:
    """A sensor's readings over some time, before the fit has found its response."""

    energy_j: float = 0.0
    known_ns: int = 0  # the part of that time for which it has possible readings
    length_ns: int = 0
    has_readings: bool = False

    def __add__(self, other: "Integral") -> "Integral":
        return Integral(
            self.energy_j + other.energy_j,
            self.known_ns + other.known_ns,
            self.length_ns + other.length_ns,
            self.has_readings or other.has_readings,
        )


def integral_of(series: PowerSeries, time: Spans) -> Integral:
    edges_ns = time.starts_ns, time.ends_ns
    return Integral(
        float(series.announced_curve.energy_j(*edges_ns).sum()),
        int(series.known.overlap_ns(*edges_ns).sum()),
        time.length_ns,
        series.readings > 1,
    )


def series_by_node(logs: RunLogs) -> Iterator[list[PowerSeries]]:
    """Reads one node's sensors at a time. One that never gave a reading is there too."""
    program = whole_program(logs)
    return (node_series(ranks, program) for ranks in logs.nodes.values())


def node_series(ranks: Sequence[AlignedRank], program: Spans) -> list[PowerSeries]:
    """Reads every sensor of a node, once. The counted ones add up to the node's energy."""
    span_ns = int(program.starts_ns[0]), int(program.ends_ns[-1])
    span = Spans(program.starts_ns[:1], program.ends_ns[-1:])
    found = {pieces[0].description: pieces for pieces in gather_pieces(ranks)}
    series = {each: sensor_series(pieces, ranks, span_ns) for each, pieces in found.items()}
    mirrors = mirrors_among([pieces[0] for pieces in found.values()])
    observed = {
        description: observation(
            found[description], integral_of(each, span), description in mirrors
        )
        for description, each in series.items()
        if each.sensor.ranks
    }
    choice = counted_sensors.choose(observed, (span_ns[1] - span_ns[0]) / 1e9)
    for description, each in series.items():
        sensor = judged(each.sensor, description, choice, description in mirrors)
        series[description] = replace(each, sensor=sensor)
    containers = [series[each] for each in choice.containers]
    rest = _rest(containers, [series[each] for each in choice.contained], span_ns)
    for description in choice.containers if rest else ():
        why = f"its joules count as {rest[0].sensor.description.name} and the accelerators"
        each = series[description]
        series[description] = replace(each, sensor=replace(each.sensor, why_not_counted=why))
    shown = (each for key, each in series.items() if each.sensor.counted or not key.standby)
    return [*shown, *rest]


def observation(pieces: list[Piece], integral: Integral, is_mirror: bool) -> Observation:
    """Returns what the choice among a node's sensors needs to know of one."""
    description, known_s = pieces[0].description, integral.known_ns / 1e9
    # Only a sensor that lacks much of the run is worth reading again for the cause.
    lacks_much = integral.known_ns < _MOSTLY_KNOWN * integral.length_ns
    is_suspect = lacks_much and description.source == "measured"
    return Observation(
        known_s,
        integral.energy_j / known_s if known_s else None,
        integral.has_readings,
        impossible_w(description, chain.from_iterable(pieces)) if is_suspect else None,
        is_mirror,
    )


def judged(
    sensor: Sensor, description: Description, choice: counted_sensors.Choice, is_mirror: bool
) -> Sensor:
    """Returns the sensor with its place in the node's total."""
    why = choice.why_not(description, is_mirror) if sensor.ranks else "no rank used its GPU"
    inside = description.may_mirror if is_mirror else description.inside
    return replace(
        sensor,
        description=replace(sensor.description, inside=inside),
        why_not_counted=None if choice.counts(description) else why,
        set_aside=description in choice.set_aside,
        is_lacking=description in choice.lacking,
        unread_sockets=choice.unread_sockets if description in choice.host else 0,
    )


def gather_pieces(ranks: Sequence[AlignedRank]) -> list[list[Piece]]:
    """Finds each sensor's tables, of which any that hold readings come first."""
    found: dict[tuple[str, str, str], list[Piece]] = {}
    for rank in ranks:
        for table in rank.log.tables("power/"):
            if "value_columns" in (attributes := rank.log.attrs(table)):
                sensor = Description.from_attributes(attributes)
                key = sensor.name, sensor.family, sensor.device or ""
                found.setdefault(key, []).append(Piece(rank, table, sensor))
    # A journal lists tables as they came and HDF5 by name, yet both must give the same choice.
    return [sorted(found[key], key=operator.not_) for key in sorted(found)]


def sensor_series(
    pieces: list[Piece], ranks: Sequence[AlignedRank], span_ns: tuple[int, int]
) -> PowerSeries:
    """Reads one sensor's pieces. `ranks` are all of its node."""
    description = pieces[0].description
    own_parts = {part for rank in ranks for part in rank.log.attrs().get("power_device_parts", ())}
    is_shared = description.shared or not own_parts.issuperset(description.parts)
    calibrated = pieces[0].rank.log.attrs(pieces[0].table).get(calibration.ATTRIBUTE)
    pieces = sorted(filter(len, pieces), key=lambda piece: piece.first_rows["time_ns"][0])
    errors_ns = [clock_errors_ns(each.pings) for each in pieces if each.pings is not None]
    sensor = Sensor(
        replace(description, shared=is_shared),
        ranks[0].node,
        _users(description, ranks),
        calibration.Calibration(**calibrated) if calibrated else None,
        max(map(max, errors_ns), default=None),
        prints_in_bursts=any(_came_in_bursts(each.first_rows) for each in pieces),
    )
    return read_series(sensor, lambda: clean(description, pieces), sum(map(len, pieces)), span_ns)


def _came_in_bursts(rows: Rows) -> bool:
    time_ns = rows["time_ns"][rows["status"] == 0]
    is_aligned_later = "agent_ns" in (rows.dtype.names or ())
    return not is_aligned_later and 3 * int(np.sum(np.diff(time_ns) == 0)) > len(time_ns)


def _users(sensor: Description, ranks: Sequence[AlignedRank]) -> tuple[int, ...]:
    """The ranks that share a sensor: none for a GPU that was sampled before all chose others."""
    if sensor.device is None or sensor.family == "user" or sensor.scope == "host":
        return tuple(rank.number for rank in ranks)
    devices = {rank.number: rank.log.attrs().get("power_devices") for rank in ranks}
    users = [number for number, own in devices.items() if own and sensor.device in own]
    return tuple(users or (number for number, own in devices.items() if own is None))


def mirrors_among(pieces: Sequence[Piece]) -> list[Description]:
    """Returns the sensors that prove to be second views of another one's counter."""
    by_name = {each.description.name: each for each in pieces}
    return [
        each.description
        for each in pieces
        if (first := by_name.get(each.description.may_mirror or "")) and _is_mirror(each, first)
    ]


def _is_mirror(one: Piece, other: Piece) -> bool:
    """Whether two tables show one counter: they agree at almost every reading, without drift."""
    column = one.description.value_columns[0]
    mine, theirs = (each.first_rows[each.first_rows["status"] == 0] for each in (one, other))
    if len(other) > BATCH_ROWS and len(theirs):
        mine = mine[mine["time_ns"] <= theirs["time_ns"][-1]]
    if min(len(mine), len(theirs)) < 2:
        return False
    following = np.searchsorted(theirs["time_ns"], mine["time_ns"])
    neighbours = theirs[column][np.clip([following - 1, following], 0, len(theirs) - 1)]
    usual_step = np.median(np.abs(np.diff(theirs[column])))
    agrees = np.abs(neighbours - mine[column]).min(axis=0) <= usual_step
    return bool(agrees.mean() >= 0.9 and agrees[-2:].any())


def _rest(
    containers: Sequence[PowerSeries], accelerators: Sequence[PowerSeries], span_ns: tuple[int, int]
) -> list[PowerSeries]:
    """What meters that include the accelerators drew besides them: the host's share, as a series.

    A gap in an accelerator's readings leaves its joules in the rest.
    """
    if not (containers and containers[0].updates and any(each.updates for each in accelerators)):
        return []
    (first, *others), rows = containers, containers[0].updates
    signed = [*((1, each) for each in others), *((-1, each) for each in accelerators)]
    times_ns = 1e9 * (np.array([rows.start_s, rows.end_s]) - first.window_s / 2)
    # The first meter's outermost updates reach beyond the run, and the others must reach as far.
    beyond = Spans.covering([times_ns.min(), span_ns[1]], [span_ns[0], times_ns.max()])
    for sign, each in signed:
        curve = curve_of(each.updates, Spans.union(each.known, beyond), each.window_s / 2)
        rows = replace(rows, watts=rows.watts + sign * curve.energy_j(*times_ns) / rows.length_s)

    meter = first.sensor.description
    stem = f"{meter.family}-{meter.covers}" if meter.device else meter.name
    name = (stem.rstrip("0123456789-") + "s" if others else stem) + "-less-accelerators"
    described = replace(meter, name=name, covers="host", domain="", inside=meter.name, device=None)
    terms = tuple((sign, each.sensor.description.name) for sign, each in [(1, first), *signed])
    sensor = replace(first.sensor, description=described, terms=terms)
    known = functools.reduce(operator.and_, (each.known for each in containers))
    rest = replace(first, sensor=sensor, updates=rows, known=known)
    # Around its gaps, a meter may show less than the accelerators. The total is partial then.
    return [rest] if rest.announced_curve.energy_j(*span_ns) > 0 else []
