"""This node's power right now, outside any recording."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from pyxphi.log import counted_sensors
from pyxphi.log.possible_power import Observation, is_possible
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
    problem: str | None  # why `power_w` is None, why it is set aside, or what to know of it
    overlap: str | None  # why a sound sensor is not counted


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
            [readings[it.description] for it in finding.sensors if it.description in readings],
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
            if model.is_wanted(self._settings):
                self._start([model.sensor(self._settings, self._sampling.measures_host())])
        except BaseException:
            self._sampling.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._sampling.stop()

    def measured_power_w(self, duration_s: float) -> float | None:
        """The node's mean over the next `duration_s`: the sum of the measured, counted sensors.

        None where there is no such sensor, or where the sum would lack one.
        """
        observed, choice = self._measure(duration_s)
        measured = [observed[it].mean_w or 0.0 for it in choice.summed if it.source == "measured"]
        return sum(measured) if measured and not (choice.lacking or choice.unread_sockets) else None

    def read(self, duration_s: float) -> dict[Description, LiveReading]:
        """Returns the sensors that a report would show, with their places in the total."""
        observed, choice = self._measure(duration_s)
        return {
            sensor: LiveReading(
                sensor.name,
                sensor.scope,
                sensor.source,
                choice.counts(sensor),
                seen.mean_w,
                self._problem(sensor, choice),
                None
                if choice.counts(sensor) or sensor in choice.set_aside
                else choice.why_not(sensor, seen.is_mirror),
            )
            for sensor, seen in observed.items()
            if choice.counts(sensor) or not sensor.standby
        }

    def _start(self, sensors: Iterable[Sensor]) -> None:
        new = {each.description: each for each in sensors if each.description not in self._sensors}
        self._sensors.update(new)
        self._sampling.start(list(new.values()))

    def _problem(self, sensor: Description, choice: counted_sensors.Choice) -> str | None:
        if sensor in choice.set_aside:
            mute = self._sampling.problem_of(sensor)
            lack = ", and the total lacks it" * (sensor in choice.lacking)
            return (mute or f"it is set aside: {choice.set_aside[sensor]}") + lack
        if sensor in choice.host and choice.unread_sockets:
            return f"the total lacks {choice.unread_sockets} CPU socket(s), which have no sensor"
        if sensor.shared or set(sensor.parts) - set(self._sensors[sensor].own_parts):
            return "this process has only a part of the board, and other jobs may share it"
        return None

    def _measure(
        self, duration_s: float
    ) -> tuple[dict[Description, Observation], counted_sensors.Choice]:
        readings = self._collect(duration_s)
        by_name = {sensor.name: own for sensor, own in readings.items()}
        observed = {
            sensor: _observation(sensor, own, by_name.get(sensor.may_mirror or "", []))
            for sensor, own in readings.items()
        }
        return observed, counted_sensors.choose(observed, duration_s)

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


def _observation(sensor: Description, readings: _Readings, mirrored: _Readings) -> Observation:
    """A sensor that has a possible power is taken to have had it all the time."""
    watts = _watts(sensor, readings)
    possible = [each for each in watts if is_possible(sensor, each)]
    is_sound = bool(watts) and 2 * len(possible) >= len(watts)
    impossible = [each for each in watts if not is_possible(sensor, each)]
    return Observation(
        known_s=float(is_sound),
        mean_w=statistics.fmean(possible) if is_sound else None,
        has_readings=bool(readings),
        impossible_w=statistics.median_low(impossible) if impossible and not is_sound else None,
        is_mirror=_mirror(readings, mirrored),
    )


def _watts(sensor: Description, readings: _Readings) -> list[float]:
    """Returns a meter's readings, or the one mean power that a count gives."""
    if sensor.reading == "power":
        return [value * sensor.scale for _, value in readings]
    if sensor.reading == "cpu_time":
        busy_cores = (_rate(readings) or 0) * sensor.scale
        return [(sensor.idle_w or 0) + (sensor.core_w or 0) * busy_cores]
    # From one update to another, so that a counter's slow steps do not blur the rate.
    updates = [now for before, now in pairwise(readings) if now[1] != before[1]]
    rate = _rate(updates) or _rate(readings)
    return [rate * sensor.scale] if rate else []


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
