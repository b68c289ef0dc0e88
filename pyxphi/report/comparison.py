"""A comparison of runs as a document, with a column for each run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pyxphi.analysis.compare import Comparison, MeasuredRun, Scaling
from pyxphi.analysis.figure import Value
from pyxphi.report.blocks import Block, Chapter, Document, Facts, Text
from pyxphi.report.charts.scaling import scaling_pictures
from pyxphi.report.sections.pop import Tree, mpi_tree
from pyxphi.report.sentences import sentences
from pyxphi.report.tables import Column, Entry, Label, Table, efficiencies, numbers, texts
from pyxphi.report.wording import NO_REGIONS

_MOST_REGIONS, _LONGEST_HEADING = 30, 16
_IN_JSON = "compare --json"


def comparison_document(comparison: Comparison) -> Document:
    runs = [run for run, _ in comparison.runs]
    headings = names = _short_names(runs)
    if len(set(names)) < len(names) or max(map(len, names)) > _LONGEST_HEADING:
        headings = [f"run {number}" for number in range(1, len(runs) + 1)]
    folders = Facts([(heading, run.folder) for heading, run in zip(headings, runs, strict=True)])
    pictures = scaling_pictures(comparison, names)
    chapters = [
        Chapter("runs", "Runs", [folders, _totals(comparison, headings), *pictures]),
        Chapter("pop", "POP efficiencies", [_efficiencies(comparison, headings)]),
        Chapter("regions", "Self time by region, in s per rank", [*_regions(runs, headings)]),
        Chapter(
            "differences",
            "What differs in how the runs were made",
            [_differences(comparison, headings)],
        ),
    ]
    caveats = [
        f"{heading}: {text}"
        for heading, run in zip(headings, runs, strict=True)
        for text in sentences(run.notes)
    ]
    region = "" if comparison.region is None else f" of region {comparison.region}"
    is_one_size = len({(run.ranks, run.threads) for run in runs}) == 1 < len(runs)
    title = ("Comparison" if is_one_size else f"{comparison.scaling.capitalize()} scaling") + region
    return Document(title, f"against {headings[0]}", caveats, chapters)


def _short_names(runs: Sequence[MeasuredRun]) -> list[str]:
    """Returns the folders' last parts, or as many as tell them apart."""
    folders = [Path(run.folder).absolute().parts for run in runs]
    for length in range(1, max(map(len, folders))):
        names = ["/".join(parts[-length:]) for parts in folders]
        if len(set(names)) == len(set(folders)):
            return names
    return [run.folder for run in runs]


def _totals(comparison: Comparison, headings: Sequence[str]) -> Table:
    is_weak = comparison.scaling == "weak"
    has_energy = any(run.energy_source for run, _ in comparison.runs)

    def column(run: MeasuredRun, scaling: Scaling) -> dict[str, Entry]:
        energy: dict[str, Entry] = {
            "Energy, J": run.measures.energy_j,
            "Energy is": run.energy_source,
            "Scaled energy ratio" if is_weak else "Energy ratio": scaling.energy_ratio,
        }
        return {
            "Nodes": str(run.nodes),
            "Ranks": str(run.ranks),
            "Threads in all": str(run.threads),
            "Runtime, s": run.measures.runtime_s,
            "Scaled speed-up" if is_weak else "Speed-up": scaling.speedup,
            **(energy if has_energy else {}),
        }

    columns = [column(*run) for run in comparison.runs]
    rows = [[label, *(each[label] for each in columns)] for label in columns[0]]
    return Table(
        "runs", [Column(""), *map(numbers, headings)], rows, is_ordered=True, is_by_row=True
    )


def _efficiencies(comparison: Comparison, headings: Sequence[str]) -> Table:
    has_threads = any(run.threads > run.ranks for run, _ in comparison.runs)

    def tree(run: MeasuredRun, scaling: Scaling) -> Tree:
        (_, name, figure), *factors = mpi_tree(run.pop, depth=1)
        return [
            (0, "Global efficiency", scaling.global_efficiency),
            *((1, "MPI parallel efficiency" if has_threads else name, figure), *factors),
            *[(1, "OpenMP parallel efficiency", run.measures.openmp_parallel_efficiency)]
            * has_threads,
            (1, "Computational scaling", scaling.computational_scaling),
            (2, "Instructions", scaling.instruction_scaling),
            (2, "IPC", scaling.ipc_scaling),
            (2, "Frequency", scaling.frequency_scaling),
        ]

    rows: list[list[Entry]] = [
        [Label(row[0][1], row[0][0]), *(figure for *_, figure in row)]
        for row in zip(*(tree(*run) for run in comparison.runs), strict=True)
    ]
    columns = [Column("efficiency, %"), *map(efficiencies, headings)]
    return Table("pop", columns, rows, rest_in=_IN_JSON, is_ordered=True, is_by_row=True)


def _regions(runs: Sequence[MeasuredRun], headings: Sequence[str]) -> Iterator[Block]:
    times_s = {
        name: [_self_s(run, name) for run in runs]
        for name in dict.fromkeys(name for run in runs for name in run.regions)
    }

    def change_s(name: str) -> float:
        values = [it.value if it else 0 for it in times_s[name]]
        return max(values) - min(values)

    rows: list[list[Entry]] = [
        [name, *times_s[name]] for name in sorted(times_s, key=change_s, reverse=True)
    ]
    columns = [Column("region"), *(numbers(it) for it in headings)]
    yield (
        Table("regions", columns, rows, _MOST_REGIONS, _IN_JSON)
        if rows
        else Text(NO_REGIONS, "absent")
    )


def _self_s(run: MeasuredRun, name: str) -> Value | None:
    if name not in run.regions:
        return None
    return Value(run.regions[name].self_s / run.ranks_read, run.measures.runtime_s.quality)


def _differences(comparison: Comparison, headings: Sequence[str]) -> Block:
    rows: list[list[Entry]] = [
        ["" if number else name, headings[number], None if value is None else str(value)]
        for name, values in comparison.differences.items()
        for number, value in enumerate(values)
    ]
    table = Table("differences", texts("setting", "run", "value"), rows, None, _IN_JSON, True)
    return table if rows else Text("Nothing that the logs show.", "absent")
