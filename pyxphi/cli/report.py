"""`pyxphi report`."""

import argparse
import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pyxphi.analysis.footprint import Factors
from pyxphi.analysis.logs import Map, RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.procedure import given
from pyxphi.cli.footprint import add_factors, factors_from
from pyxphi.cli.progress import showing_progress
from pyxphi.cli.spreading import run_spread
from pyxphi.errors import InputError
from pyxphi.notices import say
from pyxphi.report import json_shapes  # noqa: F401  (it registers them)
from pyxphi.report.json_text import json_text
from pyxphi.report.output_file import replacing
from pyxphi.report.renderers import page, terminal
from pyxphi.report.section import Report
from pyxphi.report.sections import SECTIONS, full_document, short_document
from pyxphi.report.timeline.build import span_of

# Each keeps its result, so running them ahead costs nothing and tells how far the work is.
_LONG_ANALYSES: dict[str, Callable[[Report], object]] = {
    "timing the regions": lambda report: report.regions,
    "summing the offloads": lambda report: report.offloads,
    "attributing the energy": lambda report: report.energy,
    "replaying the MPI calls": lambda report: report.pop,
    "attributing the samples": lambda report: report.function_energy,
}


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
    add_factors(parser)


def run(arguments: argparse.Namespace) -> int:
    facts = given.parse_assignments(arguments.given)
    if arguments.span and arguments.html is None:
        raise InputError("--span narrows the page's timeline; give --html FILE too")
    return run_spread(partial(_report, arguments, facts, factors_from(arguments)))


def _report(
    arguments: argparse.Namespace, facts: dict[str, float], factors: Factors, map_: Map
) -> int:
    is_whole = bool(arguments.json or arguments.html or not arguments.show)

    def analyse(logs: RunLogs) -> tuple[str, str, list[str]]:
        report = Report(
            logs, arguments.region, facts, arguments.span, will_replay=is_whole, factors=factors
        )
        return *_texts(report, arguments, now), logs.problems

    with contextlib.ExitStack() as stack:
        # Opened first, so that a path that cannot be written does not cost the whole analysis.
        page_file = arguments.html and stack.enter_context(replacing(arguments.html))
        with showing_progress() as now:
            now("opening the logs")
            text, html, problems = on_readable_ranks(open_run(arguments.folder, map_), analyse)
        if page_file:
            page_file.write(html)
    if not text:
        say(f"wrote {arguments.html}")
    terminal.write(text)
    for problem in (
        problems if arguments.json or not text else ()
    ):  # else they are among the caveats
        say(f"warning: {problem}")
    return 0


def _texts(
    report: Report, arguments: argparse.Namespace, now: Callable[[str], None]
) -> tuple[str, str]:
    """Returns what to print, and the page."""
    span_of(report.run.window, arguments.span)  # refuses a bad one before the long work
    if report.will_replay:
        for number, (work, analysis) in enumerate(_LONG_ANALYSES.items(), start=1):
            now(f"{work} (step {number} of {len(_LONG_ANALYSES)})")
            analysis(report)
    now("putting the report together")
    if arguments.json:
        text = json_text(report) + "\n"
    elif arguments.show:
        text = terminal.text_of(full_document(report, arguments.show))
    else:
        text = "" if arguments.html else terminal.text_of(short_document(report))
    now("drawing the page")
    return text, page.page_of(full_document(report)) if arguments.html else ""


def print_summary(folder: Path) -> None:
    """Prints the default report from this process alone."""
    document = on_readable_ranks(
        open_run(folder), lambda logs: terminal.text_of(short_document(Report(logs)))
    )
    terminal.write(document)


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
