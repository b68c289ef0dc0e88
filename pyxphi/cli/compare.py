"""`pyxphi compare`: runs against a reference, or two groups of repeats."""

import argparse
from functools import partial
from pathlib import Path

from pyxphi.analysis.compare import compare
from pyxphi.analysis.gate.verdict import compare_groups, parse_percent
from pyxphi.analysis.logs import Map
from pyxphi.cli.progress import showing_progress
from pyxphi.cli.spreading import run_spread
from pyxphi.errors import InputError
from pyxphi.recording.options import flag_name
from pyxphi.report import json_shapes  # noqa: F401  (it registers them)
from pyxphi.report.blocks import Document
from pyxphi.report.comparison import comparison_document
from pyxphi.report.gate import gate_document
from pyxphi.report.json_text import json_text
from pyxphi.report.output_file import replacing
from pyxphi.report.renderers import terminal
from pyxphi.report.renderers.markdown import markdown_of
from pyxphi.report.renderers.page import page_of

_FOR_GROUPS = ("baseline", "candidate", "fail_above", "time_only", "totals_only", "markdown")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, printed = parser.add_argument, parser.add_mutually_exclusive_group()
    add("folders", nargs="*", metavar="DIR", help="runs' folders; the first is the reference")
    add("--region", metavar="NAME", help="only the time inside this region")
    add(
        "--weak",
        action="store_true",
        help="the problem grows with the ranks and threads; by default it is the same in all runs",
    )
    printed.add_argument("--json", action="store_true", help="print one JSON object")
    printed.add_argument("--markdown", action="store_true", help="print two groups as Markdown")
    add("--html", metavar="FILE", type=Path, help="write one self-contained page")
    add = parser.add_argument_group("two groups of repeats, in the place of DIR").add_argument
    add("--baseline", nargs="+", action="extend", metavar="DIR", help="the runs before a change")
    add("--candidate", nargs="+", action="extend", metavar="DIR", help="the runs after it")
    add(
        "--fail-above",
        metavar="PERCENT",
        help="exit with 1 if time or joules rose by more, beyond the noise",
    )
    add("--time-only", action="store_true", help="leave the joules out")
    add("--totals-only", action="store_true", help="let no region fail by itself")


def run(arguments: argparse.Namespace) -> int:
    if arguments.folders:
        for name in _FOR_GROUPS:
            if getattr(arguments, name):
                raise InputError(
                    f"{flag_name(name)} is for two groups of repeats; name {arguments.folders[0]} "
                    "and all other runs after --baseline or --candidate"
                )
        return run_spread(partial(_compare_runs, arguments))
    if not (arguments.baseline and arguments.candidate):
        raise InputError("name the runs: either DIR..., or --baseline DIR... --candidate DIR...")
    if arguments.weak:
        raise InputError("--weak is for scaling; groups of repeats are compared as they are")
    return run_spread(partial(_compare_groups, arguments))


def _compare_runs(arguments: argparse.Namespace, map_: Map) -> int:
    with showing_progress():
        comparison = compare(arguments.folders, arguments.region, arguments.weak, map_)
    _write(comparison, comparison_document(comparison), arguments)
    return 0


def _compare_groups(arguments: argparse.Namespace, map_: Map) -> int:
    limit = None if arguments.fail_above is None else parse_percent(arguments.fail_above)
    choices = arguments.region, arguments.time_only, arguments.totals_only
    with showing_progress():
        gate = compare_groups(arguments.baseline, arguments.candidate, limit, *choices, map_)
    _write(gate, gate_document(gate), arguments)
    return int(gate.verdict == "fail")


def _write(result: object, document: Document, arguments: argparse.Namespace) -> None:
    if arguments.html is not None:
        with replacing(arguments.html) as file:
            file.write(page_of(document))
    if arguments.json:
        print(json_text(result))
    elif arguments.markdown:
        terminal.write(markdown_of(document))
    elif arguments.html is None or not arguments.folders:  # A gate always gives its verdict.
        terminal.print_document(document)
