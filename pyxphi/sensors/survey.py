"""This machine's sensors, for `pyxphi doctor`."""

from collections.abc import Iterator

from pyxphi.counters.survey import Check
from pyxphi.log.possible_power import watts_text
from pyxphi.sensors import live
from pyxphi.sensors.sensor import Settings

_LEAST_IN_TENTHS_W, _MOST_IN_TENTHS_W = 0.1, 1e5


def survey_sensors(settings: Settings) -> list[Check]:
    """Returns a check for each sensor, and for each back end that found none."""
    return [check for status in live.survey(settings) for check in _checks(status)]


def _checks(status: live.BackEndStatus) -> Iterator[Check]:
    yield from map(_check_of, status.readings)
    if status.reason:
        yield Check(status.title, reason=status.reason, remedy=status.remedy)


def _check_of(reading: live.LiveReading) -> Check:
    problem = reading.problem or ""
    if (power_w := reading.power_w) is None:
        return Check(reading.name, reason=problem)
    is_usual = _LEAST_IN_TENTHS_W <= power_w < _MOST_IN_TENTHS_W
    watts = f"{power_w:.1f} W" if is_usual else watts_text(power_w)
    role = "in the total" if reading.counted else "not in the total"
    role += f": {reading.overlap}" if reading.overlap else ""
    return Check(
        reading.name, f"{watts} {reading.source} for the {reading.scope}; it is {role}", problem
    )
