"""Kernels on simulated cards, and the seeded study of their joules in docs/energy.md."""

import numpy as np

from pyxphi.report.json_shapes import kernels_with_energy
from pyxphi.report.json_text import plain
from tests.support.attribution import sampled
from tests.support.cuda import true_joules
from tests.support.energy_study import Outcome
from tests.support.phases import IDLE_W, SENSORS
from tests.support.results import results_of
from tests.support.synthetic import ns
from tests.support.synthetic_devices import GPU, write_traced_rank

PROGRAMS = ("one stream", "two streams")
WATTS = {"hot": 250, "warm": 120, "cool": 40, None: 15}
COUNTER = SENSORS["counter, 100 ms"]


def kernels_of(folder, region=None):
    return plain(kernels_with_energy(results_of(folder, region)))


def stream_of(rng, names, mean_s, length_s=30):
    """Returns kernels in a random order, with a pause after every third."""
    kernels, now_s = [], 0.5
    while now_s < length_s - 0.5:
        name, end_s = names[rng.integers(len(names))], now_s + rng.uniform(0.3, 1.7) * mean_s
        kernels.append((name, now_s, now_s, end_s))
        now_s = end_s + rng.exponential(mean_s) * (rng.random() < 1 / 3)
    return kernels


def card_of(kernels, sensor=COUNTER, watts=WATTS, length_s=30):
    steps = [(start_s, end_s, watts[name]) for name, _, start_s, end_s, *_ in kernels]
    identity = {"scope": "accelerator", "device": GPU["identity"]}
    return sampled(*steps, sensor=sensor, length_s=length_s, **identity) | {"end_s": length_s}


def truth_of(kernels, watts=WATTS):
    rows = [(0, ns(start), ns(end), watts[name], name) for name, _, start, end, *_ in kernels]
    fields = [*((name, "i8") for name in ("device", "start_ns", "end_ns", "watts")), ("name", "U9")]
    return true_joules(np.array(rows, fields), IDLE_W)


def study_case(folder, program_kind, seed, seconds=15.0):
    """Four kernels of 30 to 300 W above idle, which last 2 ms to 0.5 s, under each sensor."""
    rng, outcomes = np.random.default_rng([seed, PROGRAMS.index(program_kind)]), []
    for number, (sensor_name, sensor) in enumerate(SENSORS.items()):
        watts, mean_s = (
            dict(zip("abcd", rng.integers(30, 300, 4), strict=True)),
            0.002 * 250 ** rng.random(),
        )
        streams = ["abcd"] if program_kind == "one stream" else ["ab", "cd"]
        kernels = [
            (*it, track)
            for track, names in enumerate(streams)
            for it in stream_of(rng, names, mean_s, seconds)
        ]
        card, truth_j = card_of(kernels, sensor, watts, seconds), truth_of(kernels, watts)
        write_traced_rank(folder / str(number), kernels=kernels, devices=[GPU, GPU], **card)
        for name, it in kernels_of(folder / str(number)).items():
            error = it["energy_j"] and it["energy_j"] / truth_j[name] - 1
            holds = it["low_j"] <= truth_j[name] <= it["high_j"]
            outcomes.append(
                Outcome(
                    sensor=sensor_name,
                    program=program_kind,
                    error=error,
                    error_of_means=np.nan,
                    is_covered=holds,
                )
            )
    return outcomes
