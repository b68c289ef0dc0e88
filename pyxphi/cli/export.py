"""`pyxphi export`."""

import argparse
from pathlib import Path

from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.overview import caveats
from pyxphi.notices import say
from pyxphi.report.events_csv import write_csv

_WRITERS = {"csv": write_csv}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--format", required=True, choices=_WRITERS)
    parser.add_argument("-o", "--output", metavar="PATH", required=True, type=Path)


def run(arguments: argparse.Namespace) -> int:
    def export(logs: RunLogs) -> None:
        _WRITERS[arguments.format](logs, arguments.output)
        for caveat in caveats(logs):
            say(f"warning: {caveat}")

    on_readable_ranks(open_run(arguments.folder), export)
    return 0
