"""`pyxphi export`."""

import argparse
from collections.abc import Callable
from pathlib import Path

from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.overview import caveats
from pyxphi.notices import say
from pyxphi.report.escaping import terminal_text
from pyxphi.report.events_csv import write_csv
from pyxphi.report.progress import showing_progress


def _write_perfetto(logs: RunLogs, path: Path) -> list[str]:
    from pyxphi.report.perfetto import write_perfetto

    return write_perfetto(logs, path)


def _write_otf2(logs: RunLogs, path: Path) -> list[str]:
    from pyxphi.report.otf2_archive import write_otf2  # needs an extra

    return write_otf2(logs, path)


# Each may return remarks on what it left out.
_WRITERS: dict[str, Callable[[RunLogs, Path], list[str] | None]] = {
    "csv": write_csv,
    "perfetto": _write_perfetto,
    "otf2": _write_otf2,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--format", required=True, choices=_WRITERS)
    parser.add_argument("-o", "--output", metavar="PATH", required=True, type=Path)


def run(arguments: argparse.Namespace) -> int:
    def export(logs: RunLogs) -> list[str]:
        remarks = _WRITERS[arguments.format](logs, arguments.output) or []
        return remarks + [f"warning: {caveat}" for caveat in caveats(logs)]

    with showing_progress() as now:
        now(f"writing {arguments.output}")
        remarks = on_readable_ranks(open_run(arguments.folder), export)
    for remark in remarks:
        say(terminal_text(remark))
    return 0
