"""`pyxphi compare`."""

import argparse
from functools import partial
from pathlib import Path

from pyxphi.analysis.compare import compare
from pyxphi.analysis.logs import Map
from pyxphi.cli.progress import showing_progress
from pyxphi.cli.spreading import run_spread
from pyxphi.report import json_shapes  # noqa: F401  (it registers them)
from pyxphi.report.comparison import comparison_document
from pyxphi.report.json_text import json_text
from pyxphi.report.output_file import replacing
from pyxphi.report.renderers.page import page_of
from pyxphi.report.renderers.terminal import print_document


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
    return run_spread(partial(_compare, arguments))


def _compare(arguments: argparse.Namespace, map_: Map) -> int:
    with showing_progress():
        comparison = compare(arguments.folders, arguments.region, arguments.weak, map_)
    if arguments.html is not None:
        with replacing(arguments.html) as file:
            file.write(page_of(comparison_document(comparison)))
    if arguments.json:
        print(json_text(comparison))
    elif arguments.html is None:
        print_document(comparison_document(comparison))
    return 0
