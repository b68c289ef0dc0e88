"""Writes a sweep's results into its folder: JSON, two CSV tables and the page."""

import csv
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyxphi.report.escaping import spreadsheet_text
from pyxphi.report.json_text import json_text
from pyxphi.report.output_file import replacing
from pyxphi.report.sweep.wording import Row, value_text

_CONFIGURATION_COLUMNS = (
    *("energy_j", "energy_low_j", "energy_high_j", "time_s", "time_low_s", "time_high_s"),
    *("edp_js", "edp_low_js", "edp_high_js", "power_w", "source", "succeeded", "failed"),
    *("slowdown_percent", "within_limit", "pareto", "optimum_for"),
)
_EXECUTION_COLUMNS = (
    *("number", "purpose", "status", "time_s", "energy_j", "host_j", "accelerator_j", "source"),
    "energy_lacks",
    *("node_names", "frequency_method", "start_epoch_s", "cooldown_s", "cooldown_end", "reason"),
    "command",
)


def write_results(results: Row, folder: Path, other_page: Path | None) -> None:
    from pyxphi.report.sweep.page import sweep_page  # Plotly is slow to import

    runs = [run | {"command": shlex.join(run["command"])} for run in results["runs"]]
    with replacing(folder / "results.json") as file:
        file.write(json_text(results) + "\n")
    _write_csv(folder / "results.csv", results, results["configurations"], _CONFIGURATION_COLUMNS)
    _write_csv(folder / "executions.csv", results, runs, _EXECUTION_COLUMNS)
    page = sweep_page(results)
    for path in filter(None, (folder / "results.html", other_page)):
        with replacing(path) as file:
            file.write(page)


def _write_csv(path: Path, results: Row, rows: Sequence[Row], columns: Sequence[str]) -> None:
    parameters = [*results["plan"]["static"], *results["plan"]["space"]]
    headings = [f"parameter.{name}" if name in columns else name for name in parameters]
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(["system", *headings, *columns])
        for row in rows:
            values = row["static"] | row["config"]
            cells = [results["system"], *(values[name] for name in parameters)]
            writer.writerow(map(_cell, [*cells, *(row[name] for name in columns)]))


def _cell(value: Any) -> Any:
    if value is None or value == []:
        return ""
    return value if type(value) in (int, float) else spreadsheet_text(value_text(value))
