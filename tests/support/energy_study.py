"""Random loops under every kind of sensor: how often the intervals hold, and what means give."""

from dataclasses import dataclass, replace

import numpy as np

from pyxphi.analysis.logs import open_run
from tests.support.phases import SENSORS, Loop, run_loop, watch, write_run
from tests.support.results import analysed

# How each kind of program differs from one rank with 20 % jitter and a steady power per phase.
PROGRAMS = {
    "one rank": lambda rng: {},
    "2 to 8 ranks in lockstep": lambda rng: {"ranks": int(rng.integers(2, 9))},
    "2 to 8 ranks, each at its own pace": lambda rng: {
        "ranks": int(rng.integers(2, 9)),
        "lockstep": False,
    },
    "strictly periodic, 1 to 8 ranks": lambda rng: {
        "ranks": int(rng.integers(1, 9)),
        "jitter": 0.0,
    },
    "power drifts by 20 %": lambda rng: {"drift": 0.2},
    "strictly periodic and drifting": lambda rng: {"drift": 0.2, "jitter": 0.0},
    "power varies by 10 % between calls": lambda rng: {"call_noise": 0.1},
    "longer calls draw less": lambda rng: {"fixed_work": rng.uniform(0.1, 1)},
    "power falls by 20 % within a phase": lambda rng: {"ramp": 0.1},
    "a run of 2 s": lambda rng: {"seconds": 2.0},
    "phases of 0.2 to 3 s": lambda rng: {"lengths_ms": tuple(_log_uniform(rng, 200, 3000, 3))},
    "power drifts with the mix of phases": lambda rng: {"mix_drift": 0.25},
    "a phase ends in a tail": lambda rng: {"tail": rng.uniform(0.05, 0.3)},
    "2 to 8 ranks under a power cap": lambda rng: {
        "ranks": int(rng.integers(2, 9)),
        "lockstep": bool(rng.integers(2)),
        "cap": 0.6,
    },
    "phases of 0.1 to 2 ms": lambda rng: {"lengths_ms": tuple(_log_uniform(rng, 0.1, 2, 3))},
}


@dataclass(frozen=True)
class Outcome:
    """One phase under one sensor. Errors are fractions of the truth."""

    program: str
    sensor: str
    error: float | None  # None where it is unresolved
    is_covered: bool
    error_of_means: float


def _log_uniform(rng, low, high, count):
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def study_case(folder, program_kind, seed, sensors=tuple(SENSORS), seconds=30.0):
    rng = np.random.default_rng([seed, list(PROGRAMS).index(program_kind)])
    loop = Loop(tuple(_log_uniform(rng, 2, 30, 3)), tuple(rng.uniform(60, 250, 3)), seconds)
    loop = replace(loop, **PROGRAMS[program_kind](rng))
    program = run_loop(loop, rng)
    all_series = []
    for number, name in enumerate(sensors):
        sensor = replace(
            SENSORS[name], delay_ms=SENSORS[name].delay_ms * rng.uniform(0, 2), stalls=0.05
        )
        all_series.append(watch(sensor, program, rng, name=f"sensor{number}"))
    write_run(folder, program, all_series)

    logs = open_run(folder)
    entries = {each["name"]: each for each in analysed("energy", logs)["sensors"]}
    outcomes = []
    for name, series in zip(sensors, all_series, strict=True):
        by_means_j = energy_by_means_j(program, series)
        for phase, true_j, means_j in zip(loop.names, program.truth_j, by_means_j, strict=True):
            found = entries[series.name]["regions"][phase]
            error = None if found["energy_j"] is None else found["energy_j"] / true_j - 1
            is_covered = bool(found["low_j"] <= true_j <= found["high_j"])
            outcomes.append(Outcome(program_kind, name, error, is_covered, means_j / true_j - 1))
    return outcomes


def energy_by_means_j(program, series):
    """The Xeon Phi procedure: the mean of the samples taken during a phase, times its time."""
    time_s, watts = series.time_ns / 1e9, series.values
    if series.reading == "energy":
        changed = np.flatnonzero(np.diff(series.values)) + 1
        time_s, watts = time_s[changed][1:], np.diff(watts[changed]) / np.diff(time_s[changed])
    sums_w, counts, total_s = np.zeros((3, len(program.truth_j)))
    for phase, start_s, end_s in program.calls:
        during = (time_s >= start_s[0]) & (time_s < end_s[-1])
        sampled = phase[np.searchsorted(end_s, time_s[during], side="right")]
        np.add.at(sums_w, sampled, watts[during])
        np.add.at(counts, sampled, 1)
        np.add.at(total_s, phase, (end_s - start_s) / len(program.calls))
    return sums_w / np.where(counts > 0, counts, np.nan) * total_s
