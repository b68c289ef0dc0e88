"""Each sensor's power as steps, for trace viewers."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.power.nodes import series_by_node
from pyxphi.analysis.power.series import PowerSeries


class PowerTrack(NamedTuple):
    node: str
    name: str  # says so if the power is modelled, or is part of another sensor's
    series: PowerSeries
    shift_ns: int

    def steps(self) -> Iterator[tuple[int, float]]:
        """Times, and the watts that hold from each on: NaN in a gap and at the end."""
        end_ns = 0
        for block, watts in self.series.powers():
            # A counter gives the mean since its last reading, which is drawn from that reading on.
            watts = watts[1:] if np.isnan(watts[0]) else watts[:-1]
            time_ns = np.maximum(block.time_ns + self.shift_ns, 0)
            is_shown, end_ns = time_ns[1:] > 0, int(time_ns[-1])
            watts = np.where(block.known, watts, np.nan)
            yield from zip(time_ns[:-1][is_shown].tolist(), watts[is_shown].tolist(), strict=True)
        yield end_ns, math.nan


def power_tracks(logs: RunLogs, shift_ns: int) -> Iterator[PowerTrack]:
    for series in chain.from_iterable(series_by_node(logs)):
        if series.known.length_ns and series.known.ends_ns[-1] + shift_ns > 0:
            sensor, described = series.sensor, series.sensor.description
            notes = [
                described.scope,
                described.source,
                *["not in the total"] * (not sensor.counted),
            ]
            yield PowerTrack(
                sensor.node, f"{described.name} ({', '.join(notes)})", series, shift_ns
            )
