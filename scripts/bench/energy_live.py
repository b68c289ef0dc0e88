"""Records 30 s of 20, 6 and 4 ms phases on a simulated node, and compares with the true joules.

The node has a RAPL counter that updates every 1 ms, and a card that shows each 50 ms mean in whole
watts. Exits with 1 unless every phase is within 2 % on the host and 5 % on the card.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.live_phases import record_phases

TOLERANCES = {"host": 0.02, "accelerator": 0.05}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the phases' lengths")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.keep or scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        energy, truth_j = record_phases(folder, seconds=30, idle_s=2, seed=arguments.seed)

    print("| sensor | phase | true J | error | 95 % interval | method |\n|---|---|---|---|---|---|")
    passed = True
    for scope, tolerance in TOLERANCES.items():
        for name, truths_j in truth_j.items():
            found, true_j = energy["regions"][name][scope], truths_j[scope]
            error = float("nan") if found["energy_j"] is None else found["energy_j"] / true_j - 1
            low, high = (found[bound] / true_j - 1 for bound in ("low_j", "high_j"))
            passed &= abs(error) <= tolerance
            shown = "" if found["energy_j"] is None else f"{error:+.2%}"
            cells = f"{true_j:.1f} | {shown} | {low:+.1%} to {high:+.1%} | {found['method']}"
            print(f"| {scope} | {name} | {cells} |")
    print("\nWithin the tolerances." if passed else "\nNot within the tolerances.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
