"""How often `sweep --search model` lands within 2 % of the true minimum of a noisy 8 × 8 surface.

    python scripts/bench/search_study.py [--seeds 4] [--noise-percent 2] [FAMILY ...]

Each search has 16 executions, its confirmations included. The yardsticks take the lowest
measurement of 16 random configurations, and of all 64. The result is a count, not a timing, and
is the same on a busy machine. A search takes one to two seconds.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.surfaces import FAMILIES, searched

TOLERANCE = 0.02


def lowest_of(count, surface, noise, random):
    points = [divmod(number, 8) for number in random.permutation(64)[:count]]
    return min(points, key=lambda point: surface.measure(point, noise, random)[1])


def hits(family, seed, noise):
    random = np.random.default_rng([seed, *family.encode()])
    surface = FAMILIES[family](random)
    found = [lowest_of(count, surface, noise, random) for count in (16, 64)]
    winner, trials = searched(surface, noise, random, seed=seed)
    assert len(trials) <= 16
    return [surface.excess(point) <= TOLERANCE for point in (winner, *found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--noise-percent", type=float, default=2)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    line = "{:<14}{:>12}{:>12}{:>12}".format
    print(line(f"hits of {len(seeds)}", "model, 16", "random, 16", "grid, 64"))
    counts = []
    for family in arguments.families or FAMILIES:
        found = [hits(family, seed, arguments.noise_percent / 100) for seed in seeds]
        counts.append(np.sum(found, axis=0))
        print(line(family, *counts[-1]), flush=True)
    print(line("all", *(f"{share:.1%}" for share in np.mean(counts, axis=0) / len(seeds))))


if __name__ == "__main__":
    main()
