"""How often `sweep --search model` lands within 2 % of the true minimum of a noisy 8 × 8 surface.

    python scripts/bench/search_study.py [--seeds 2] [--noise-percent 2] [--end-to-end] [FAMILY ...]

Each search has 16 executions, its confirmations included. The yardsticks take the lowest
measurement of 16 random configurations, and of all 64. The result is a count, not a timing, and
is the same on a busy machine. A search takes about two seconds.

With --end-to-end, each search is a real `pyxphi sweep` of a program that takes the surface's time
and draws its power on a node with a simulated RAPL counter. That takes about half a minute, and
the machine's own jitter adds to the noise.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.launch import PYTHON, write_script
from tests.support.simulated_node import simulated_node
from tests.support.surfaces import FAMILIES, searched
from tests.support.sweeps import sweep_json, write_plan

TOLERANCE = 0.02
CHEAPEST_RUN_S = 0.4
PROGRAM = """
    import random, sys, time, pyxphi
    from tests.support.simulated_node import set_power

    time_s, power_w = {table}[" ".join(sys.argv[1:])]
    with pyxphi.record():
        set_power(host=power_w * random.lognormvariate(0, {noise}))
        time.sleep(0.03)
        with pyxphi.region("loop"):
            time.sleep(time_s)
        time.sleep(0.03)
"""


def lowest_of(count, surface, noise, random):
    points = [divmod(number, 8) for number in random.permutation(64)[:count]]
    return min(points, key=lambda point: surface.measure(point, noise, random)[1])


def swept(surface, noise, random, seed):
    """Like `searched`, but through the command line, the sampler and the logs."""
    xs, ys = surface.axes
    scale = CHEAPEST_RUN_S / surface.time_s.flat[surface.energy_j.argmin()]
    table = {
        f"{xs[x]} {ys[y]}": (float(scale * surface.time_s[x, y]), float(surface.power_w[x, y]))
        for x, y in np.ndindex(8, 8)
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        simulated_node(Path(folder, "sys"), host=50) as node,
    ):
        command = [
            PYTHON,
            write_script(folder, PROGRAM.format(table=table, noise=noise)),
            "{x}",
            "{y}",
        ]
        plan = write_plan(folder, command, region="loop", seed=seed, space={"x": xs, "y": ys})
        results = sweep_json(plan, "--search", "model", env=node.env)
    config = results["best"][0]["config"]
    return (xs.index(config["x"]), ys.index(config["y"])), results["runs"]


def hits(search, family, seed, noise):
    random = np.random.default_rng([seed, *family.encode()])
    surface = FAMILIES[family](random)
    found = [lowest_of(count, surface, noise, random) for count in (16, 64)]
    winner, trials = search(surface, noise, random, seed=seed)
    assert len(trials) <= 16
    return [surface.excess(point) <= TOLERANCE for point in (winner, *found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--noise-percent", type=float, default=2)
    parser.add_argument("--end-to-end", action="store_true")
    arguments = parser.parse_args()
    search = swept if arguments.end_to_end else searched
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    line = "{:<14}{:>12}{:>12}{:>12}".format
    print(line(f"hits of {len(seeds)}", "model, 16", "random, 16", "grid, 64"))
    counts = []
    for family in arguments.families or FAMILIES:
        found = [hits(search, family, seed, arguments.noise_percent / 100) for seed in seeds]
        counts.append(np.sum(found, axis=0))
        print(line(family, *counts[-1]), flush=True)
    print(line("all", *(f"{share:.1%}" for share in np.mean(counts, axis=0) / len(seeds))))


if __name__ == "__main__":
    main()
