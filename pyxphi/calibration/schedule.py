"""Which load runs when: steady runs, short jittered phases, and the steady runs again."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

IDLE, CPU, MEMORY, GPU = "idle", "cpu", "memory", "gpu"

# Shares of the whole duration. The short phases take the rest.
IDLE_WINDOW_SHARE = 0.05
_STEADY_SHARE = 0.4

# One steady run comes before the short phases and one after, so that their mean cancels drift.
STEADY_RUNS = ("before", "after")
_SETTLING_SHARE = 1 / 3  # of a steady run, in which the sensor and the hardware catch up

# Short phases show the delay and the filter, and long ones a window of up to a second.
_SHORTEST_S, _LONGEST_S = 0.004, 0.4
_SEED = 0


@dataclass(frozen=True)
class Phase:
    region: str
    load: str
    start_ns: int  # from the schedule's start
    end_ns: int


def steady_region(load: str, run: str) -> str:
    return f"steady {load} {run}"


def short_region(load: str) -> str:
    return f"short {load}"


def phases_of(loads: Sequence[str], duration_s: float) -> list[Phase]:
    """Returns the phases that follow the idle window, without gaps between them."""
    run_s = _STEADY_SHARE * duration_s / (len(STEADY_RUNS) * len(loads))
    before, after = (_steady_runs(loads, run, run_s) for run in STEADY_RUNS)
    short = _short_phases(loads, (1 - IDLE_WINDOW_SHARE - _STEADY_SHARE) * duration_s)
    phases, start_ns = [], 0
    for region, load, length_s in (*before, *short, *after):
        phases.append(Phase(region, load, start_ns, start_ns + round(length_s * 1e9)))
        start_ns = phases[-1].end_ns
    return phases


def _steady_runs(loads: Sequence[str], run: str, run_s: float) -> list[tuple[str, str, float]]:
    return [
        part
        for load in loads
        for part in (
            (f"settling {load}", load, _SETTLING_SHARE * run_s),
            (steady_region(load, run), load, (1 - _SETTLING_SHARE) * run_s),
        )
    ]


def _short_phases(loads: Sequence[str], total_s: float) -> list[tuple[str, str, float]]:
    """Draws a random order and log-uniform lengths, so that no delay looks like another."""
    generator = random.Random(_SEED)
    phases, load = [], loads[-1]
    while total_s > 0:
        load = generator.choice([other for other in loads if other != load])
        length_s = math.exp(generator.uniform(math.log(_SHORTEST_S), math.log(_LONGEST_S)))
        phases.append((short_region(load), load, length_s))
        total_s -= length_s
    return phases
