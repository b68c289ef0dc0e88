"""The seeded study of docs/energy.md: do the 95 % intervals of the joules per phase hold?

It takes about 20 s of one core per seed. Exits with 1 if under 93 % of the resolved figures
have the truth within their interval. With --sampled its loops have samples and no
regions, and with --kernels they are kernels on a simulated card.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support import energy_study, kernel_study, sampled_study

LEAST_COVERAGE = 0.93


def row(label, outcomes):
    """A line of the table, and whether its coverage is enough."""
    resolved = [each for each in outcomes if each.error is not None]
    if not resolved:
        return f"| {label} | {len(outcomes)} | 0 % | | | |", True
    coverage = np.mean([each.is_covered for each in resolved])
    cells = [str(len(outcomes)), f"{len(resolved) / len(outcomes):.0%}", f"{coverage:.1%}"]
    for errors in ([e.error for e in resolved], [e.error_of_means for e in resolved]):
        known = np.abs(errors)[np.isfinite(errors)]
        cells.append(
            "{:.1%}, {:.0%}".format(*np.quantile(known, [0.5, 0.95])) if len(known) else ""
        )
    return f"| {label} | {' | '.join(cells).replace('%', ' %')} |", coverage >= LEAST_COVERAGE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampled", action="store_true", help="joules by function")
    parser.add_argument("--kernels", action="store_true", help="joules by kernel")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, help="how long each loop runs")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    outcomes = []
    study = (
        sampled_study if arguments.sampled else kernel_study if arguments.kernels else energy_study
    )
    length = {"seconds": arguments.seconds} if arguments.seconds else {}
    for seed, program in itertools.product(seeds, study.PROGRAMS):
        with tempfile.TemporaryDirectory() as folder:
            outcomes += study.study_case(Path(folder), program, seed, **length)

    for key in ("sensor", "program"):
        print(f"\n| {key} | figures | resolved | covered | error | error of means |")
        print("|---" * 6 + "|")
        for label in dict.fromkeys(getattr(each, key) for each in outcomes):
            print(row(label, [each for each in outcomes if getattr(each, key) == label])[0])
    text, passed = row("all", outcomes)
    print(text)
    unresolved = [each.is_covered for each in outcomes if each.error is None]
    print(
        f"\nThe bounds of {sum(unresolved)} of the {len(unresolved)} unresolved figures hold too."
    )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
