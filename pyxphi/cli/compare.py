"""`pyxphi compare`."""

import argparse
from pathlib import Path

from pyxphi.analysis.compare import compare
from pyxphi.report.json_text import json_text
from pyxphi.report.output_file import replacing
from pyxphi.report.progress import showing_progress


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
    parser.add_argument("--html", metavar="FILE", type=Path, help="write one self-contained page")


def run(arguments: argparse.Namespace) -> int:
    with showing_progress():
        comparison = compare(arguments.folders, arguments.region, arguments.weak)
    if arguments.html is not None:
        from pyxphi.report.run_page.comparison import comparison_page  # Plotly is slow to import

        with replacing(arguments.html) as file:
            file.write(comparison_page(comparison))
    if arguments.json:
        print(json_text(comparison))
    if arguments.json or arguments.html is not None:
        return 0
    from pyxphi.report.comparison import comparison_blocks  # rich is slow to import
    from pyxphi.report.terminal import print_blocks

    print_blocks(comparison_blocks(comparison))
    return 0
