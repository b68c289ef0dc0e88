"""`pyxphi import`."""

import argparse
import shlex
from pathlib import Path

from pyxphi.importers.paraver.convert import import_trace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace",
        type=Path,
        metavar="TRACE.prv[.gz]",
        help="a Paraver trace; the .pcf and .row files beside it give names, if they are there",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the new run's folder"
    )


def run(arguments: argparse.Namespace) -> int:
    ranks = import_trace(arguments.trace, arguments.output)
    folder = shlex.quote(str(arguments.output))
    print(f"Imported {ranks} rank{'s' * (ranks != 1)}. Next: pyxphi report {folder}")
    return 0
