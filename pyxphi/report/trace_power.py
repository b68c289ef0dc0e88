"""Each sensor's power as steps, for trace viewers."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.power.of_run import series_by_node, watts_of
from pyxphi.analysis.power.series import PowerSeries

_STEPS_AT_ONCE = 1 << 15


class PowerTrack(NamedTuple):
    node: str
    name: str  # says so if the power is modelled, or is part of another sensor's
    time_ns: NDArray[np.int64]
    watts: NDArray[np.float64]  # each holds until the next time; NaN in a gap, and at the end

    def steps(self) -> Iterator[tuple[int, float]]:
        for first in range(0, len(self.time_ns), _STEPS_AT_ONCE):
            part = slice(first, first + _STEPS_AT_ONCE)
            yield from zip(self.time_ns[part].tolist(), self.watts[part].tolist(), strict=True)


def power_tracks(logs: RunLogs, shift_ns: int) -> Iterator[PowerTrack]:
    for series in chain.from_iterable(series_by_node(logs)):
        if len(series.time_ns) < 2 or series.time_ns[-1] + shift_ns <= 0:
            continue
        # A counter gives the mean since its last reading, which is drawn from that reading on.
        watts = watts_of(series)[1:] if series.reading == "energy" else series.values[:-1]
        watts = np.append(np.where(series.known, watts, np.nan), np.nan)
        time_ns = series.time_ns + shift_ns
        first = max(int(np.searchsorted(time_ns, 0, side="right")) - 1, 0)
        yield PowerTrack(series.node, _name(series), np.maximum(time_ns[first:], 0), watts[first:])


def _name(series: PowerSeries) -> str:
    notes = [series.scope, series.source, *([] if series.counted else ["not in the total"])]
    return f"{series.name} ({', '.join(notes)})"
