"""The terminal output of `pyxphi compare`: a column for each run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType

from pyxphi.report.sections.pop import MPI_TREE
from pyxphi.report.terminal import heading, line, reason_lines, table
from pyxphi.report.wording import figure, left_out, percent

Run = Mapping[str, Any]
Row = tuple[str, str, Callable[[Any], str]]  # a label, the figure's key, and its format

_RUNS_ABREAST = 5
_MOST_REGIONS = 12
_SIZE_ROWS: Sequence[Row] = (
    ("Ranks", "ranks", str),
    ("Runtime, s", "runtime_s", figure),
    ("Speed-up", "speedup", figure),
)
_SCALING_ROWS: Sequence[Row] = (
    ("  Computational scaling", "computational_scaling", percent),
    ("    Instructions", "instruction_scaling", percent),
    ("    IPC", "ipc_scaling", percent),
    ("    Frequency", "frequency_scaling", percent),
)


def comparison_blocks(comparison: Mapping[str, Any]) -> Iterator[RenderableType]:
    runs, rows = comparison["runs"], figure_rows(comparison["runs"])
    region = "" if comparison["region"] is None else f" of region {comparison['region']}"
    yield line(f"{comparison['scaling'].capitalize()} scaling{region}, against run 1", "bold")
    for number, run in enumerate(runs, start=1):
        yield line(f"run {number}: {run['folder']}")
    cells = [[label, *(show(run[key]) for run in runs)] for label, key, show in rows]
    yield from _tables("efficiencies in %", cells)
    yield from reason_lines(
        run["unavailable"][key] for _, key, _ in rows for run in runs if key in run["unavailable"]
    )
    for number, run in enumerate(runs, start=1):
        yield from (line(f"run {number}: {note}") for note in run["notes"])
    yield from _regions(runs)
    yield from _differences(comparison["differences"])


def figure_rows(runs: Sequence[Run]) -> list[Row]:
    rows = list(_SIZE_ROWS)
    sources = {run["energy_source"] for run in runs if run["energy_j"] is not None}
    if sources:
        label = " (modelled)" if "modelled" in sources else ""
        rows += [(f"Energy, J{label}", "energy_j", figure)]
        rows += [(f"Energy ratio{label}", "energy_ratio", figure)]
    rows.append(("Global efficiency", "global_efficiency", percent))
    mpi_rows: list[Row] = [(f"  {label}", key, percent) for label, key in MPI_TREE]
    if any(run["threads"] > run["ranks"] for run in runs):
        rows.insert(1, ("Threads in all", "threads", str))
        mpi_rows[0] = ("  MPI parallel efficiency", "parallel_efficiency", percent)
        mpi_rows.append(("  OpenMP parallel efficiency", "openmp_parallel_efficiency", percent))
    return [*rows, *mpi_rows, *_SCALING_ROWS]


def _tables(title: str, cells: Sequence[Sequence[str]]) -> Iterator[RenderableType]:
    """Each row is a label and then a cell for each run."""
    count = len(cells[0]) - 1
    for first in range(1, count + 1, _RUNS_ABREAST):
        chosen = range(first, min(first + _RUNS_ABREAST, count + 1))
        yield ""
        yield table(
            (title, *(f"run {number}" for number in chosen)),
            ([row[0], *(row[number] for number in chosen)] for row in cells),
        )


def _regions(runs: Sequence[Run]) -> Iterator[RenderableType]:
    names = dict.fromkeys(name for run in runs for name in run["regions"])
    times_s = {
        name: [run["regions"].get(name, {}).get("self_mean_s") for run in runs] for name in names
    }

    def change_s(name: str) -> float:
        seconds: list[float] = [each or 0 for each in times_s[name]]
        return max(seconds) - min(seconds)

    cells = [
        [name, *("-" if seconds is None else figure(seconds) for seconds in times_s[name])]
        for name in sorted(names, key=change_s, reverse=True)[:_MOST_REGIONS]
    ]
    if cells:
        yield from _tables("own s per rank", cells)
    yield from map(line, left_out(len(names) - len(cells), "regions", "compare --json"))


def _differences(differences: Mapping[str, Sequence[Any]]) -> Iterator[RenderableType]:
    if differences:
        yield heading("What differs in how the runs were made")
        rows = (
            [name if number == 1 else "", str(number), "-" if value is None else str(value)]
            for name, values in differences.items()
            for number, value in enumerate(values, start=1)
        )
        yield table(("setting", "run", "value"), rows, text_columns=3)
