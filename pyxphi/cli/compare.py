"""`pyxphi compare`."""

import argparse

from pyxphi.analysis.compare import compare
from pyxphi.report.json_text import json_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="runs' folders; the first is the reference"
    )
    parser.add_argument("--region", metavar="NAME", help="only the time inside this region")
    parser.add_argument(
        "--weak",
        action="store_true",
        help="the problem grows with the ranks and threads; by default it is the same in all runs",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    comparison = compare(arguments.folders, arguments.region, arguments.weak)
    if arguments.json:
        print(json_text(comparison))
        return 0
    from pyxphi.report.comparison import comparison_blocks  # rich is slow to import
    from pyxphi.report.terminal import print_blocks

    print_blocks(comparison_blocks(comparison))
    return 0
