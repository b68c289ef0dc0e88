"""`pyxphi report`."""

import argparse
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pyxphi.analysis.energy.summary import energy_summary
from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.offloads import offloads
from pyxphi.analysis.pop.efficiencies import pop
from pyxphi.analysis.procedure import given
from pyxphi.analysis.profile import flat_profile
from pyxphi.analysis.summary import summarise
from pyxphi.analysis.window import Window, window_of
from pyxphi.errors import InputError
from pyxphi.notices import say
from pyxphi.report.json_text import json_text
from pyxphi.report.output_file import replacing
from pyxphi.report.progress import showing_progress
from pyxphi.report.sections import SECTIONS
from pyxphi.report.timeline.build import span_of

# Each keeps its result, so running them ahead costs nothing and tells how far the work is.
_LONG_ANALYSES: dict[str, Callable[[RunLogs, Window], object]] = {
    "timing the regions": flat_profile,
    "summing the offloads": offloads,
    "replaying the MPI calls": pop,
    "attributing the energy": energy_summary,
}


@dataclass
class _Report:
    problems: list[str]
    summary: dict[str, Any] = field(default_factory=dict)
    page: str = ""
    blocks: list[Any] = field(default_factory=list)  # for the terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--region", metavar="NAME", help="only the time inside this region")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write one self-contained page")
    parser.add_argument(
        "--span",
        metavar="FROM:TO",
        type=_span,
        help="the seconds that the page's timeline covers; a short span keeps every call",
    )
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
        help=f"print in full: all, or some of {','.join(SECTIONS)}",
    )


def run(arguments: argparse.Namespace) -> int:
    facts = given.parse_assignments(arguments.given)
    if arguments.span and arguments.html is None:
        raise InputError("--span narrows the page's timeline; give --html FILE too")
    with contextlib.ExitStack() as stack:
        # Opened first, so that a path that cannot be written does not cost the whole analysis.
        page_file = arguments.html and stack.enter_context(replacing(arguments.html))
        with showing_progress() as now:
            now("opening the logs")
            report = on_readable_ranks(
                open_run(arguments.folder),
                lambda logs: _analyse(given.give(logs, facts), arguments, now),
            )
        if page_file:
            page_file.write(report.page)
    if page_file and not report.blocks and not arguments.json:
        say(f"wrote {arguments.html}")
    if report.blocks:
        from pyxphi.report.terminal import print_blocks

        print_blocks(report.blocks)
        return 0
    if arguments.json:
        print(json_text(report.summary))
    for problem in report.problems:
        say(f"warning: {problem}")
    return 0


def _analyse(logs: RunLogs, arguments: argparse.Namespace, now: Callable[[str], None]) -> _Report:
    report, window = _Report(logs.problems), window_of(logs, arguments.region)
    has_summary = arguments.json or arguments.html is not None
    span_ns = span_of(window, arguments.span)
    if has_summary or not arguments.show:
        for number, (work, analysis) in enumerate(_LONG_ANALYSES.items(), start=1):
            now(f"{work} (step {number} of {len(_LONG_ANALYSES)})")
            analysis(logs, window)
    now("putting the report together")
    if has_summary:
        report.summary = summarise(logs, window)
    if arguments.html is not None:
        from pyxphi.report.run_page.page import run_page  # Plotly is slow to import

        now("drawing the page")
        report.page = run_page(logs, window, report.summary, span_ns)
    if not arguments.json and (arguments.show or not has_summary):
        from pyxphi.report.text import report_blocks  # --json does without rich

        report.blocks = report_blocks(logs, arguments.region, arguments.show)
    return report


def _span(words: str) -> tuple[float, float]:
    with contextlib.suppress(ValueError):
        start, end = words.split(":")
        return float(start or "-inf"), float(end or "inf")
    raise argparse.ArgumentTypeError(f"{words!r} is not FROM:TO in seconds, such as 1.5:1.6")


def _sections(names: str) -> list[str]:
    sections = list(SECTIONS) if names == "all" else names.split(",")
    for name in sections:
        if name not in SECTIONS:
            raise argparse.ArgumentTypeError(
                f"there is no section {name!r}; use all, or some of {','.join(SECTIONS)}"
            )
    return sections
