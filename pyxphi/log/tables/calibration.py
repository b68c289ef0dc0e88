"""What `pyxphi calibrate` measured of one sensor, as a log stores it."""

from dataclasses import dataclass

ATTRIBUTE = "calibration"  # of the sensor's table, holding the fields below as JSON


@dataclass(frozen=True)
class Calibration:
    """A sensor's response and its idle power. Each error is the half-width of a 95 % interval."""

    delay_s: float
    delay_error_s: float
    window_s: float  # 0 for an energy counter
    window_error_s: float
    filter_s: float  # the time constant of its low-pass filter
    filter_error_s: float
    idle_w: float
