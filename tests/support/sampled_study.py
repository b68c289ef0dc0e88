"""Random loops that are only sampled: how often the intervals of joules by function hold."""

from dataclasses import replace

import numpy as np

from pyxphi.log.tables.samples import HITS, SYMBOL_NOTES, TEXTS
from pyxphi.report.json_text import plain
from tests.support.energy_study import Outcome
from tests.support.phases import SENSORS, Loop, power_log, run_loop, to_ns, watch
from tests.support.results import results_of
from tests.support.synthetic import write_rank

# The range of the calls' lengths in milliseconds, and how the loop differs from the usual one.
PROGRAMS = {
    "calls of 5 to 15 ms": ((5, 15), {}),
    "calls of 5 to 15 ms, steady to 0.5 %": ((5, 15), {"jitter": 0.005}),
    "calls of 5, 9 and 6 ms, steady to 0.5 %": (
        (5, 15),
        {"lengths_ms": (5.02, 9.02, 6.02), "jitter": 0.005},
    ),
    "calls of 5 to 15 ms, 4 ranks in lockstep": ((5, 15), {"ranks": 4}),
    "calls of 5 to 15 ms, equal powers": ((5, 15), {"watts": (100, 101, 99)}),
    "calls of 1 to 30 ms": ((1, 30), {}),
    "calls of 1 to 30 ms, 4 ranks at their own pace": ((1, 30), {"ranks": 4, "lockstep": False}),
    "calls of 0.1 to 2 ms": ((0.1, 2), {}),
    "calls of 0.1 to 2 ms, steady to 0.5 %": ((0.1, 2), {"jitter": 0.005}),
    "calls of 30 to 1,000 ms": ((30, 1000), {}),
}
STUDIED_SENSORS = ("counter, 1 ms", "counter, 100 ms", "50 ms mean, whole watts")
_LIBRARY = "/program"


def write_sampled_run(folder, program, all_series, hz, rng):
    """A log for each rank with no regions. The phases are functions named phase0 and so on."""
    places = [[number, f"phase{number}", "", 0] for number in range(len(program.truth_j))]
    for rank, (phase, _, end_s) in enumerate(program.calls):
        time_s = np.arange(rng.uniform() / hz, end_s[-1], 1 / hz)
        hits = np.zeros(len(time_s), HITS.fields)
        hits["time_ns"], hits["weight"], hits["library"], hits["tid"] = (
            to_ns(time_s),
            1e9 / hz,
            1,
            1,
        )
        hits["offset"] = phase[np.searchsorted(end_s, time_s)]
        log = power_log(all_series if rank == 0 else [])
        log["tables"] |= {HITS: hits, TEXTS: [(byte,) for byte in f"\0{_LIBRARY}\0".encode()]}
        log["attrs"]["samples"] = {"event": "cpu-clock", "has_symbols": True}
        notes = {SYMBOL_NOTES: [{"library": _LIBRARY, "places": places}]}
        write_rank(
            folder, rank, size=len(program.calls), end_s=program.length_s, notes=notes, **log
        )


def study_case(folder, program_kind, seed, sensors=STUDIED_SENSORS, hz=499, seconds=10.0):
    return [
        outcome
        for name in sensors
        for outcome in _under_sensor(folder / name, program_kind, seed, name, hz, seconds)
    ]


def _under_sensor(folder, program_kind, seed, sensor_name, hz, seconds):
    rng = np.random.default_rng([seed, list(PROGRAMS).index(program_kind)])
    range_ms, differences = PROGRAMS[program_kind]
    lengths_ms = np.exp(rng.uniform(*np.log(range_ms), 3))
    loop = replace(Loop(tuple(lengths_ms), tuple(rng.uniform(80, 160, 3)), seconds), **differences)
    program = run_loop(loop, rng)
    sensor = replace(SENSORS[sensor_name], stalls=0.05)
    write_sampled_run(folder, program, [watch(sensor, program, rng)], hz, rng)
    functions = plain(results_of(folder).function_energy["host"].regions)
    return [
        Outcome(
            program_kind,
            sensor_name,
            None if found["energy_j"] is None else found["energy_j"] / true_j - 1,
            bool(found["low_j"] <= true_j <= found["high_j"]),
            program.truth_j.sum() * length_ms / sum(loop.lengths_ms) / true_j - 1,
        )
        for name, true_j, length_ms in zip(
            loop.names, program.truth_j, loop.lengths_ms, strict=True
        )
        if (found := functions.get(name))
    ]
