"""Each sensor's part in the totals, its gaps, and its response."""

from collections.abc import Iterator

from pyxphi.analysis.energy.totals import SensorTotal
from pyxphi.analysis.notes import distinct, some
from pyxphi.report.blocks import Block, Folded, Text, notes
from pyxphi.report.section import Report, Section
from pyxphi.report.sentences import sentences
from pyxphi.report.tables import Column, Entry, Table, numbers, texts
from pyxphi.report.wording import sentence, significant

_MOST_SENSORS, _MOST_GAPS = 64, 20
_RESPONSE_REMARKS = {
    "calibrated": "The fit of {} started from a calibration.",
    "power_depends_on_call_length": "On {}, longer calls draw another power than shorter ones; "
    "the intervals allow for that.",
    "power_changes_within_calls": "On {}, the power changes within calls; the intervals allow "
    "for that.",
}


def _details(report: Report) -> Iterator[Block]:
    totals = report.energy_totals
    if not totals.sensors and not totals.total_j:
        yield from (Text(sentence(totals.total_j), "absent"), *notes(sentences(totals.notes)))
        return
    columns = [
        *texts("sensor", "node", "scope", "in the total"),
        Column("method", is_optional=True),
    ]
    columns += [numbers("J"), numbers("mean W"), numbers("gaps s")]
    rows: list[list[Entry]] = [
        [
            it.name,
            it.node,
            it.scope,
            _yes(it.counted),
            it.method,
            it.energy_j,
            it.mean_w,
            it.unknown_s,
        ]
        for it in totals.sensors
    ]
    yield Table("sensors", columns, rows, _MOST_SENSORS)
    remarks = [text for sensor in totals.sensors[:_MOST_SENSORS] for text in _remarks(sensor)]
    yield from notes([*remarks, *sentences(totals.notes)])
    if gaps := sorted(totals.gaps, key=lambda gap: gap.bridged):
        times = [Column(heading, "{:.3f}".format) for heading in ("from s", "to s")]
        columns = [*texts("sensor", "node", "cause"), *times, numbers("bridged")]
        rows = [
            [it.sensor, it.node, it.cause, it.start_s, it.end_s, _yes(it.bridged)] for it in gaps
        ]
        title = "Gaps in the readings (a bridged one is in the totals)"
        yield Folded(title, [Table("gaps", columns, rows, _MOST_GAPS)], is_open=True)
    yield from _responses(report)


def _yes(is_so: bool) -> str:
    return "yes" if is_so else "no"


def _remarks(sensor: SensorTotal) -> Iterator[str]:
    subject = f"{sensor.name} on {sensor.node}"
    if sensor.disagreement is not None:
        yield f"{subject}: {sensor.disagreement:+.1%} against the energy counter."
    elif sensor.counted and sensor.method == "integrated from power":
        yield f"{subject}: integrated from power readings."
    if sensor.clock_error_s is not None:
        yield f"{subject}: clock aligned to {significant(1e3 * sensor.clock_error_s, 2)} ms."


def _responses(report: Report) -> Iterator[Block]:
    pairs = zip(report.energy_totals.sensors, report.attribution.sensors, strict=True)
    fitted = [(it, own.response) for it, own in pairs if own.response and it.source == "measured"]
    columns = texts("sensor", "node", "follows")
    columns += [numbers(f"{what} ms", 3, 1e-3) for what in ("period", "delay", "window", "filter")]
    rows: list[list[Entry]] = [
        [
            *(sensor.name, sensor.node, it.follows, it.period_s),
            *map(_range_ms, (it.delay_range_s, it.window_range_s, it.filter_range_s)),
        ]
        for sensor, it in fitted
    ]
    remarks = [
        text.format(some(names))
        for field, text in _RESPONSE_REMARKS.items()
        if (names := distinct(sensor.name for sensor, it in fitted if getattr(it, field)))
    ]
    if fitted:
        table = Table("responses", columns, rows, _MOST_SENSORS)
        yield Folded("The sensors' responses, as fitted", [table, *notes(remarks)])


def _range_ms(range_s: list[float] | None) -> str:
    if range_s is None:
        return "counter"
    return " to ".join(dict.fromkeys(f"{1e3 * bound_s:z.1f}" for bound_s in range_s))


SECTION = Section("sensors", "Sensors", _details)
