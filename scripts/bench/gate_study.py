"""Prints how often the regression gate errs, on seeded groups of five repeats."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.repeats import failure_rate

CASES = {  # the noise, and the rise of one region's time and joules
    "unchanged": (0.03, (0, 0)),
    "15 % noise": (0.15, (0, 0)),
    "+4 %": (0.03, (0.04, 0.04)),
    "+12 %": (0.03, (0.12, 0.12)),
    "+12 % J": (0.03, (0, 0.12)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials, rng = parser.parse_args().trials, np.random.default_rng(1)
    print("Failures at a limit of 5 %, in % of the trials; after a rise, in the right region alone")
    print(f"{'regions':<8}{'noise':<10}", *(f"{name:>11}" for name in CASES))
    for regions in (1, 3, 5, 8):
        for shape in ("apart", "by region", "by run"):
            rates = (failure_rate(rng, trials, regions, shape, *case) for case in CASES.values())
            print(
                f"{regions:<8}{shape:<10}", *(f"{100 * rate:11.1f}" for rate in rates), flush=True
            )


if __name__ == "__main__":
    main()
