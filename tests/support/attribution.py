"""Writes runs whose true power is known, and checks the joules that their regions get."""

import numpy as np
import pytest

from pyxphi.analysis.logs import open_run
from tests.support.phases import (
    Sensor,
    power_log,
    run_loop,
    scripted,
    watch,
    write_run,
)
from tests.support.results import analysed

RAPL = Sensor(1, noise=0.005)
CARD = Sensor(50, 50, noise=0, whole_watts=True)


def energy_of(folder, region=None):
    logs = open_run(folder)
    return analysed("energy", logs, region)


def on(energy, scope="host"):
    return {name: each[scope] for name, each in energy["regions"].items()}


def looped(folder, loop, sensor, seed=0):
    rng = np.random.default_rng(seed)
    program = run_loop(loop, rng)
    write_run(folder, program, [watch(sensor, program, rng)])
    return dict(zip(loop.names, program.truth_j, strict=True))


def sampled(*steps, sensor=RAPL, length_s=None, **identity):
    """The log of a sensor on a node that draws `(start_s, end_s, watts above idle)`."""
    program = scripted(*steps, length_s=length_s)
    return power_log([watch(sensor, program, np.random.default_rng(0), **identity)])


def assert_holds(figure, true_j, within, method=None):
    assert figure["low_j"] <= true_j <= figure["high_j"]
    assert figure["energy_j"] == pytest.approx(true_j, rel=within)
    assert figure["method"] in ([method] if method else ["integrated", "regression"])


def assert_adds_up(energy, scope="host"):
    balance = energy["balance"][scope]
    own_j = [
        each["self_energy_j"] or 0 for each in (*on(energy, scope).values(), balance["outside"])
    ]
    assert sum(own_j) + balance["unresolved_j"] == pytest.approx(energy[f"{scope}_j"], rel=1e-9)


def steps_of(count, *phases, seed=0, begin_s=0.0):
    """`(name, start_s, end_s)` for a loop of `(name, seconds)`, with 20 % jitter."""
    rng = np.random.default_rng(seed)
    lengths_s = np.tile([each for _, each in phases], count) * rng.uniform(
        0.8, 1.2, count * len(phases)
    )
    edges_s = np.round(begin_s + np.append(0, np.cumsum(lengths_s)), 9)
    return list(zip([name for name, _ in phases] * count, edges_s[:-1], edges_s[1:], strict=True))


def seconds_in(regions, name):
    return sum(end_s - start_s for each, start_s, end_s, *_ in regions if each == name)


def drawing(regions, **extra_w):
    return [
        (start_s, end_s, extra_w[name]) for name, start_s, end_s, *_ in regions if name in extra_w
    ]
