"""This node's power right now, outside any recording."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from pyxphi.log import counted_sensors
from pyxphi.log.tables.power import Description
from pyxphi.sensors import back_ends, custom, model
from pyxphi.sensors.sampling import Sampling
from pyxphi.sensors.sensor import Sensor, Settings

_Readings = list[tuple[int, float]]  # time in ns, and the value in the sensor's own unit
_POLL_S = 0.01


@dataclass(frozen=True)
class LiveReading:
    name: str
    scope: str  # host or accelerator
    source: str  # measured or modelled
    counted: bool  # whether it enters a run's totals
    power_w: float | None
    problem: str | None  # why `power_w` is None


@dataclass(frozen=True)
class BackEndStatus:
    """Either `readings`, or a `reason` and, where something can be done, a `remedy`."""

    name: str
    title: str
    readings: list[LiveReading] = field(default_factory=list)
    reason: str = ""
    remedy: str = ""


def survey(settings: Settings, duration_s: float = 0.35) -> list[BackEndStatus]:
    """What a recording with these options would read, and why it would not read the rest."""
    if "off" in settings.power:
        return [BackEndStatus("off", "power", [], "it is switched off", "unset PYXPHI_POWER")]
    with Meter(settings) as meter:
        readings = meter.read(duration_s)
    statuses = [
        BackEndStatus(
            finding.back_end.name,
            finding.back_end.title,
            [readings[sensor.description] for sensor in finding.sensors],
            *((finding.error.reason, finding.error.remedy) if finding.error else ()),
        )
        for finding in meter.findings
    ]
    if modelled := [each for each in readings.values() if each.source == "modelled"]:
        statuses.append(BackEndStatus("model", "CPU-time model", modelled))
    return statuses


class Meter:
    """Samples the node's sensors for as long as its `with` block lasts."""

    def __init__(self, settings: Settings) -> None:
        self.findings = back_ends.look(back_ends.chosen(settings), settings)
        self._sampling = Sampling(settings)
        self._settings = settings
        self._sensors: dict[Description, Sensor] = {}

    def __enter__(self) -> Self:
        try:
            self._start(back_ends.sensors_of(self.findings))
            if self.findings:
                self._start(custom.added.values())  # which a broken entry point would hide
            if not self._sampling.measures_host():
                self.findings += back_ends.stand_ins(self.findings, self._settings)
                self._start(back_ends.sensors_of(self.findings))
            if self._sampling.wants_model():
                self._start([model.sensor(self._settings)])
        except BaseException:
            self._sampling.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._sampling.stop()

    def measured_power_w(self, duration_s: float) -> float | None:
        """The node's mean over the next `duration_s`: the sum of the measured, counted sensors.

        None where there is no such sensor, or where one of them gave no reading in that time.
        """
        watts, choice = self._measure(duration_s)
        summed = [*choice.host, *([] if choice.containers else choice.accelerators)]
        measured = [watts[each] for each in summed if each.source == "measured"]
        return sum(filter(None, measured)) if measured and None not in measured else None

    def read(self, duration_s: float) -> dict[Description, LiveReading]:
        watts, choice = self._measure(duration_s)
        return {
            sensor: LiveReading(
                sensor.name,
                sensor.scope,
                sensor.source,
                power_w is not None and sensor in (*choice.host, *choice.accelerators),
                power_w,
                self._problem(sensor) if power_w is None else None,
            )
            for sensor, power_w in watts.items()
        }

    def _start(self, sensors: Iterable[Sensor]) -> None:
        new = {each.description: each for each in sensors if each.description not in self._sensors}
        self._sensors.update(new)
        self._sampling.start(list(new.values()))

    def _problem(self, sensor: Description) -> str:
        stuck = "its counter stands still" if sensor.reading == "energy" else "it reads 0"
        return self._sampling.problem_of(sensor) or stuck

    def _measure(
        self, duration_s: float
    ) -> tuple[dict[Description, float | None], counted_sensors.Choice]:
        readings = self._collect(duration_s)
        watts = {sensor: _mean_watts(sensor, own) for sensor, own in readings.items()}
        by_name = {sensor.name: own for sensor, own in readings.items()}
        worked = {
            sensor: float(power_w is not None)
            for sensor, power_w in watts.items()
            if not (sensor.may_mirror and _mirror(by_name[sensor.name], by_name[sensor.may_mirror]))
        }
        return watts, counted_sensors.choose(worked)

    def _collect(self, duration_s: float) -> dict[Description, _Readings]:
        readers = self._sampling.readers
        seen: dict[Description, dict[int, float]] = {sensor: {} for sensor in self._sensors}
        end_s = time.monotonic() + duration_s
        while True:
            for sensor, reader in readers.items():
                latest = reader.source.latest()
                if latest and not latest[1]:
                    seen[sensor][latest[0]] = self._sensors[sensor].reading_of(latest[2])
            if time.monotonic() >= end_s:
                return {sensor: list(own.items()) for sensor, own in seen.items()}
            self._sampling.sample_now()
            time.sleep(_POLL_S)


def _mean_watts(sensor: Description, readings: _Readings) -> float | None:
    if sensor.reading == "power":
        values = [value for _, value in readings if value or not sensor.zero_is_failure]
        return statistics.fmean(values) * sensor.scale if values else None
    if sensor.reading == "cpu_time":
        return (sensor.idle_w or 0) + (sensor.core_w or 0) * (_rate(readings) or 0) * sensor.scale
    # From one update to another, so that a counter's slow steps do not blur the rate.
    updates = [now for before, now in pairwise(readings) if now[1] != before[1]]
    rate = _rate(updates) or _rate(readings)
    return rate * sensor.scale if rate else None


def _rate(readings: _Readings) -> float | None:
    """Per second. A drop is left out, be it a wrap or a reset."""
    steps = [
        (now[0] - before[0], now[1] - before[1])
        for before, now in pairwise(readings)
        if now[1] >= before[1]
    ]
    return 1e9 * sum(step[1] for step in steps) / sum(step[0] for step in steps) if steps else None


def _mirror(one: _Readings, other: _Readings) -> bool:
    """Two views of one counter end within a few readings' worth of each other."""
    if not one or not other:
        return False
    apart_s = abs(one[-1][0] - other[-1][0]) / 1e9  # long, if the sampler was held up between them
    return abs(one[-1][1] - other[-1][1]) <= (3 * _POLL_S + apart_s) * (_rate(one) or 0)
