"""What every sensor's readings look like once they are cleaned and aligned."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PowerSeries:
    """One sensor's good readings. Repeated values are kept, since they show when it updated."""

    name: str
    node: str
    scope: Literal["host", "accelerator"]
    source: Literal["measured", "modelled"]
    counted: bool  # false where another sensor already covers these joules
    ranks: tuple[int, ...]  # the ranks that share it
    device: str | None  # the accelerator's identity, such as its UUID, where it is known
    reading: Literal["energy", "power"]
    update_period_ns: int | None  # what is known beforehand; None where nothing is
    window_ns: int | None  # the time that one power reading averages over
    time_ns: NDArray[np.int64]  # aligned clock, increasing
    values: NDArray[np.float64]  # cumulative joules with wraps corrected, or watts
    known: NDArray[np.bool_]  # per interval between readings; false marks a gap
