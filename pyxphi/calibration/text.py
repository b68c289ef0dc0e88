"""A calibration's results as a document."""

import shlex

from pyxphi.calibration.destination import Destination
from pyxphi.calibration.results import LoadCheck, Results, SensorResult
from pyxphi.report.blocks import Block, Chapter, Document, Text, notes
from pyxphi.report.tables import Column, Entry, Remarked, Table, numbers
from pyxphi.report.wording import UNAVAILABLE, counted

_RESPONSE_COLUMNS = (
    Column("sensor"),
    *(
        Column(f"{name} ms", lambda seconds: f"{1e3 * seconds:z.1f}")
        for name in ("period", "delay", "window", "filter")
    ),
    numbers("idle W"),
)
_CHECK_COLUMNS = (
    Column("sensor"),
    Column("load"),
    *map(numbers, ("steady W", "expected J", "found J")),
    Column("error %", lambda fraction: f"{100 * fraction:+z.1f}"),
    Column("interval"),
)


def results_document(results: Results, destination: Destination) -> Document:
    machine, sensors = results.machine, results.sensors
    table = Table("responses", _RESPONSE_COLUMNS, [_response_row(each) for each in sensors])
    reasons = [f"{it.name} has no calibration: {it.reason}." for it in sensors if it.reason]
    chapters = [Chapter("responses", "Responses, with 95 % intervals", [table, *notes(reasons)])]
    if rows := [_check_row(each.name, check) for each in sensors for check in each.checks]:
        title = "Joules of the short phases, against steady power × time"
        chapters.append(Chapter("checks", title, [Table("checks", _CHECK_COLUMNS, rows)]))
    if results.notes:
        chapters.append(Chapter("notes", "Notes", notes(results.notes)))
    chapters.append(Chapter("files", "Files", _advice(results, destination)))
    loaded = ", ".join([counted(machine.loaded_cpus, "CPU"), *machine.loaded_gpus])
    return Document(machine.node, f"{machine.cpu}; loaded {loaded}", (), chapters)


def _advice(results: Results, destination: Destination) -> list[Block]:
    file, folder = (shlex.quote(str(path)) for path in (destination.file, destination.folder))
    if any(each.calibration for each in results.sensors):
        use = f"To use it: pyxphi record --calibration {file} ..."
    else:
        use = f"No sensor was calibrated, so {file} will change no recording."
    return [Text(use, "verbatim"), Text(f"To send as a test case: {folder}", "verbatim")]


def _response_row(sensor: SensorResult) -> list[Entry]:
    response: list[Entry] = [UNAVAILABLE] * 3
    if found := sensor.calibration:
        has_window = sensor.kind.reading != "energy"
        response = [
            _with_error(found.delay_s, found.delay_error_s),
            _with_error(found.window_s, found.window_error_s) if has_window else "none",
            _with_error(found.filter_s, found.filter_error_s),
        ]
    return [
        sensor.name,
        _or_unavailable(sensor.period_s),
        *response,
        _or_unavailable(sensor.idle_w),
    ]


def _check_row(name: str, check: LoadCheck) -> list[Entry]:
    return [
        name,
        check.load,
        check.steady_w,
        check.expected_j,
        "unresolved" if check.energy_j is None else check.energy_j,
        _or_unavailable(check.error),
        "holds" if check.interval_holds else "misses",
    ]


def _with_error(value_s: float, error_s: float) -> Remarked:
    return Remarked(value_s, f"{{}} ± {1e3 * error_s:.1f}")


def _or_unavailable(value: float | None) -> Entry:
    return UNAVAILABLE if value is None else value
