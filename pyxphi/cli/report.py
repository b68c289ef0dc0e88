"""`pyxphi report`."""

import argparse

from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.procedure import given
from pyxphi.analysis.summary import summarise
from pyxphi.analysis.window import window_of
from pyxphi.notices import say
from pyxphi.report import text
from pyxphi.report.json_text import json_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--region", metavar="NAME", help="only the time inside this region")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--given",
        metavar="NAME=N",
        action="append",
        default=[],
        help=f"a fact for the offload procedure: {', '.join(given.NAMES)}",
    )
    parser.add_argument(
        "--show",
        metavar="SECTIONS",
        action="extend",
        type=_sections,
        default=[],
        help=f"print in full: all, or some of {','.join(text.SECTIONS)}",
    )


def run(arguments: argparse.Namespace) -> int:
    facts = given.parse_assignments(arguments.given)

    def print_json(logs: RunLogs) -> None:
        print(json_text(summarise(given.give(logs, facts), window_of(logs, arguments.region))))
        for problem in logs.problems:
            say(f"warning: {problem}")

    if arguments.json:
        on_readable_ranks(open_run(arguments.folder), print_json)
    else:
        text.print_report(arguments.folder, arguments.region, arguments.show, facts)
    return 0


def _sections(names: str) -> list[str]:
    sections = list(text.SECTIONS) if names == "all" else names.split(",")
    for name in sections:
        if name not in text.SECTIONS:
            raise argparse.ArgumentTypeError(
                f"there is no section {name!r}; use all, or some of {','.join(text.SECTIONS)}"
            )
    return sections
