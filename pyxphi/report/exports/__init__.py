"""A run in other tools' formats."""

from collections.abc import Callable
from pathlib import Path

from pyxphi.analysis.logs import RunLogs
from pyxphi.report.exports.events_csv import write_csv


def _write_perfetto(logs: RunLogs, path: Path) -> list[str]:
    from pyxphi.report.exports.perfetto import write_perfetto  # loads scipy

    return write_perfetto(logs, path)


def _write_otf2(logs: RunLogs, path: Path) -> list[str]:
    from pyxphi.report.exports.otf2_archive import write_otf2  # needs an extra

    return write_otf2(logs, path)


# A writer returns remarks on what its output lacks.
FORMATS: dict[str, Callable[[RunLogs, Path], list[str]]] = {
    "csv": write_csv,
    "perfetto": _write_perfetto,
    "otf2": _write_otf2,
}
