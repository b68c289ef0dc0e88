"""Repeats of a program whose regions' time and joules are known, with and without logs."""

import numpy as np

from pyxphi.analysis.figure import Value
from pyxphi.analysis.gate.repeats import TOTAL, Amounts, Part, Repeat
from pyxphi.analysis.gate.verdict import judge
from tests.support.phases import Trace, power_log, to_ns
from tests.support.synthetic import write_rank


def counter(steps, name="package-0", **identity):
    """An energy counter of a program that draws `(seconds, watts)` in each of its steps."""
    lengths_s, watts = np.array([(1, 50), *steps, (1, 50)]).T
    edges_s, joules = np.cumsum([-1, *lengths_s]), np.cumsum([0, *lengths_s * watts])
    time_s = np.arange(-0.1, edges_s[-2] + 0.1, 0.01)
    values = np.interp(time_s, edges_s, joules)
    return Trace(to_ns(time_s), values, "energy", name, update_period_ns=10**6, **identity)


def write_repeat(folder, regions, sensors=({},), root=None, size=1):
    """`regions` maps each name to its `(seconds, watts)`. They follow each other inside `loop`."""
    edges_s = np.cumsum([0, *(seconds for seconds, _ in regions.values())])
    spans = [("loop", 0, edges_s[-1]), *zip(regions, edges_s, edges_s[1:], strict=False)]
    for rank in range(size):
        own = [counter(regions.values(), **each) for each in sensors if rank == 0]
        more = power_log(own)
        more["attrs"]["/"] = root or {}
        write_rank(folder, rank, size=size, regions=spans, **more)
    return folder


def noisy_group(rng, count, noise, shares, shape="apart", rise=(0, 0)):
    """Repeats without logs, in which the first region's time and joules have risen by `rise`.

    The noise is `apart` for every figure, the same for a region's time and joules (`by region`),
    or the same for all of a run's figures (`by run`).
    """
    sizes = {"apart": (len(shares), 2), "by region": (len(shares), 1), "by run": (1, 1)}[shape]
    values = np.outer(shares, (10, 1000)) * (1 + noise * rng.standard_normal((count, *sizes)))
    values[:, 0] *= 1 + np.array(rise)
    parts = [TOTAL, *(Part("region", f"region {number}") for number in range(len(shares)))]
    repeats = []
    for run in values:
        rows = [run.sum(axis=0).tolist(), *run.tolist()]
        amounts = {it: Amounts(*map(Value, row)) for it, row in zip(parts, rows, strict=True)}
        repeats.append(Repeat("", None, 1, 1, [], "a sensor", 1, amounts, []))
    return repeats


def failure_rate(rng, trials, regions, shape, noise, rise):
    """How often five repeats fail a gate at 5 %. After a rise, only its own region may fail."""
    shares = np.linspace(1, 2, regions) / (1.5 * regions) if regions > 1 else [1]
    count = 0
    for _ in range(trials):
        baseline, candidate = (noisy_group(rng, 5, noise, shares, shape, it) for it in (0, rise))
        gate = judge(baseline, candidate, 5)
        failing = {each.part.name for each in gate.changes if each.fails and each.part != TOTAL}
        count += failing == {"region 0"} if any(rise) else gate.verdict == "fail"
    return count / trials
