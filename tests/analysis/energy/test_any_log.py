"""Whatever a log holds, the figures are finite, lie in their intervals and add up."""

import json
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyxphi
from pyxphi.analysis.logs import open_run
from tests.support.phases import SENSORS, idle_windows, power_log, scripted, watch
from tests.support.results import analysed, window_of
from tests.support.synthetic import write_rank


def random_regions(rng, start_s, end_s, thread, depth=0):
    cuts_s = np.sort(rng.uniform(start_s, end_s, 2 * rng.integers(0, 4))).reshape(-1, 2)
    for first_s, last_s in cuts_s:
        last_s = first_s if rng.uniform() < 0.1 else last_s
        more = {
            "thread": thread,
            "kind": rng.choice(["compute", "halo"]).item(),
            "offload": bool(rng.uniform() < 0.2),
        }
        yield rng.choice(list("abcd")).item(), first_s, last_s, more
        if depth < 2:
            yield from random_regions(rng, first_s, last_s, thread, depth + 1)


def damaged(series, rng):
    """As a killed run, a late sampler or a dead sensor leaves it."""
    count = len(series.time_ns)
    first, last = np.sort(rng.integers(0, count, 2))
    kept = [
        np.arange(count),
        np.arange(last),
        np.r_[:first, last:count],
        np.arange(first, first + rng.integers(3)),
    ]
    rows = kept[rng.choice(4, p=[0.5, 0.2, 0.2, 0.1])] % count
    values = series.values * rng.choice([1, 0], p=[0.9, 0.1])
    return replace(series, time_ns=series.time_ns[rows], values=values[rows])


def write_random_run(folder, rng):
    length_s, ranks = 10 ** rng.uniform(-4, 0.3), int(rng.integers(1, 4))
    program = scripted((*np.sort(rng.uniform(0, length_s, 2)), 100), length_s=length_s)
    scope = rng.choice(["host", "accelerator"]).item()
    series = watch(list(SENSORS.values())[rng.integers(len(SENSORS))], program, rng, scope=scope)
    for rank in range(ranks):
        regions = [("a", length_s / 3, length_s / 2, {"thread": 2})] if rng.uniform() < 0.3 else []
        for thread in range(rng.integers(1, 3)):
            regions += random_regions(rng, 0, length_s, thread)
        more = power_log([damaged(series, rng)] if rank == 0 else [])
        more["attrs"] |= idle_windows(length_s, rng.choice([0.01, 1.5]))
        write_rank(folder, rank, size=ranks, regions=regions, end_s=length_s, **more)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_the_figures_are_consistent(seed):
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        write_random_run(folder, rng)
        logs = open_run(folder)
        names = [name for rank in logs.ranks for name in rank.log.paths.name[1:]]
        window = window_of(logs, names[-1] if names and rng.uniform() < 0.4 else None)
        energy = analysed("energy", logs, window.region)
        json.dumps([energy, analysed("procedure", logs, window.region)], allow_nan=False)
        frame = pyxphi.load(folder).energy(window.region)

    assert (frame["energy_j"].isna() == (frame["method"] == "unresolved")).all()
    assert (frame["low_j"] >= 0).all()
    estimate_j = frame["energy_j"].fillna(frame["low_j"])
    assert ((frame["low_j"] <= estimate_j + 1e-9) & (estimate_j <= frame["high_j"] + 1e-9)).all()
    for scope, balance in energy["balance"].items():
        if (total_j := energy[f"{scope}_j"]) is not None:
            own_j = frame["self_energy_j"][frame["scope"] == scope].sum()
            assert own_j + balance["unresolved_j"] == pytest.approx(total_j, rel=1e-6, abs=1e-9)
