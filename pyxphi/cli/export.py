"""`pyxphi export`."""

import argparse
from pathlib import Path

from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.overview import caveats
from pyxphi.cli.progress import showing_progress
from pyxphi.notices import say
from pyxphi.report.escaping import terminal_text
from pyxphi.report.exports import FORMATS
from pyxphi.report.sentences import sentences


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--format", required=True, choices=FORMATS)
    parser.add_argument("-o", "--output", metavar="PATH", required=True, type=Path)


def run(arguments: argparse.Namespace) -> int:
    def export(logs: RunLogs) -> list[str]:
        remarks = FORMATS[arguments.format](logs, arguments.output)
        return remarks + [f"warning: {caveat}" for caveat in sentences(caveats(logs))]

    with showing_progress() as now:
        now(f"writing {arguments.output}")
        remarks = on_readable_ranks(open_run(arguments.folder), export)
    for remark in remarks:
        say(terminal_text(remark))
    return 0
