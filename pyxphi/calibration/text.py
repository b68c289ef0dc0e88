"""A calibration's results in the terminal."""

import shlex

from rich.console import RenderableType

from pyxphi.calibration.destination import Destination
from pyxphi.calibration.results import LoadCheck, Results, SensorResult
from pyxphi.report.terminal import heading, line, print_blocks, print_unwrapped, table
from pyxphi.report.wording import UNAVAILABLE, counted, figure

_RESPONSE_HEADERS = ("sensor", "period ms", "delay ms", "window ms", "filter ms", "idle W")
_CHECK_HEADERS = ("sensor", "load", "steady W", "expected J", "found J", "error %", "interval")


def print_results(results: Results, destination: Destination) -> None:
    machine, sensors = results.machine, results.sensors
    loaded = ", ".join([counted(machine.loaded_cpus, "CPU"), *machine.loaded_gpus])
    blocks: list[RenderableType] = [
        line(f"{machine.node}: {machine.cpu}; loaded {loaded}"),
        heading("Responses, with 95 % intervals"),
        table(_RESPONSE_HEADERS, map(_response_row, sensors)),
        *(
            line(f"{each.name} has no calibration: {each.reason}.")
            for each in sensors
            if each.reason
        ),
    ]
    if rows := [_check_row(each.name, check) for each in sensors for check in each.checks]:
        blocks.append(heading("Joules of the short phases, against steady power × time"))
        blocks.append(table(_CHECK_HEADERS, rows, text_columns=2))
    if results.notes:
        blocks += [heading("Notes"), *map(line, results.notes)]
    print_blocks([*blocks, line("")])
    file = shlex.quote(str(destination.file))
    if any(each.calibration for each in sensors):
        print_unwrapped(f"To use it: pyxphi record --calibration {file} ...")
    else:
        print_unwrapped(f"No sensor was calibrated, so {file} will change no recording.")
    print_unwrapped(f"To send as a test case: {shlex.quote(str(destination.folder))}")


def _response_row(sensor: SensorResult) -> list[str]:
    response = [UNAVAILABLE] * 3
    if found := sensor.calibration:
        has_window = sensor.kind.reading != "energy"
        response = [
            _milliseconds(found.delay_s, found.delay_error_s),
            _milliseconds(found.window_s, found.window_error_s) if has_window else "none",
            _milliseconds(found.filter_s, found.filter_error_s),
        ]
    period = UNAVAILABLE if sensor.period_s is None else f"{1e3 * sensor.period_s:.1f}"
    return [sensor.name, period, *response, figure(sensor.idle_w)]


def _milliseconds(value_s: float, error_s: float) -> str:
    return f"{1e3 * value_s:z.1f} ± {1e3 * error_s:.1f}"


def _check_row(name: str, check: LoadCheck) -> list[str]:
    return [
        name,
        check.load,
        figure(check.steady_w),
        figure(check.expected_j),
        "unresolved" if check.energy_j is None else figure(check.energy_j),
        UNAVAILABLE if check.error is None else f"{100 * check.error:+z.1f}",
        "holds" if check.interval_holds else "misses",
    ]
