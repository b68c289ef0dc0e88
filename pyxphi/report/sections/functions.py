"""Time and joules by sampled function, for a program with or without marks."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.energy.balance import Balance, RegionEnergy
from pyxphi.analysis.energy.sampled_states import ALL_MPI_CALLS, OFF_CPU
from pyxphi.analysis.figure import Unavailable
from pyxphi.analysis.notes import some
from pyxphi.analysis.samples.of_run import self_weights, total_weights
from pyxphi.analysis.samples.shares import LISTED_SHARE
from pyxphi.analysis.samples.stacks import NO_SYMBOL
from pyxphi.report.blocks import Block, Heading, Picture, Text, notes
from pyxphi.report.charts.flame_graph import sampled_flame_graph
from pyxphi.report.charts.run import energy_chart, sampled_time_by_rank
from pyxphi.report.labels import distinct_labels
from pyxphi.report.section import Report, Section
from pyxphi.report.sections.energy import joules_entry, mark_notes
from pyxphi.report.sections.lines import lacks_lines, remarks_on, sample_count
from pyxphi.report.tables import Column, Entry, Label, Table, numbers, percents
from pyxphi.report.wording import explanation, sentence

_MOST_IN_SUMMARY, _MOST_ROWS, _LONGEST_NAME = 7, 40, 44
_ENCLOSING_SHARE = 0.9  # A caller that holds this much, as `main` does, says nothing.
_IMPORTLIB = "<frozen importlib"  # Its dozen frames around each import would fill the table.
_NOT_TIME = Unavailable("the samples count an event, and not time", "see the hot lines")


def _summary(report: Report) -> Iterator[Block]:
    profile = report.samples
    if profile.why_empty is None and (lacks_lines(profile) or not report.regions):
        yield from (Heading("Hot functions (--show functions)"), sample_count(profile))
        yield from _table(report, _chosen(report, _MOST_IN_SUMMARY), is_brief=True)
        yield from notes(remarks_on(profile) * lacks_lines(profile))


def _details(report: Report) -> Iterator[Block]:
    profile = report.samples
    if not report.sampled_stacks.is_time:
        yield Text(
            sentence(_NOT_TIME if profile.why_empty is None else profile.why_empty), "absent"
        )
        return
    names = _chosen(report, _MOST_ROWS)
    yield from (sample_count(profile), *_table(report, names, is_brief=False))
    yield from notes(remarks_on(profile))
    prefix = "function_" * bool(report.regions)  # Without regions these take their figures' names.
    yield Picture(f"{prefix}energy", lambda: energy_chart(report.function_energy, names))
    yield Picture(f"{prefix}time_by_rank", lambda: sampled_time_by_rank(report))
    yield Heading("Flame graph", is_for_pictures=True)
    yield Picture(f"{prefix}flame_graph", lambda: sampled_flame_graph(report))


def _chosen(report: Report, most: int) -> list[str]:
    """Takes functions by turns for their own and their total share, and ranks them by the total."""
    paths = report.sampled_stacks.paths
    own, totals, least = self_weights(paths), total_weights(paths), LISTED_SHARE * paths.total()
    by_own = [name for name, weight in own.items() if weight >= least]
    importing = {it.function for path in paths for it in path if it.file.startswith(_IMPORTLIB)}
    by_total = [
        name
        for name, weight in totals.items()
        if least <= weight < _ENCLOSING_SHARE * paths.total() and name not in importing
    ]
    by_turns = chain(*zip(by_own, by_total, strict=False), by_own, by_total)
    return sorted([*dict.fromkeys(by_turns)][:most], key=lambda name: (-totals[name], -own[name]))


def _table(report: Report, names: list[str], is_brief: bool) -> Iterator[Block]:
    paths, balances = report.sampled_stacks.paths, report.function_energy
    own, totals, whole = self_weights(paths), total_weights(paths), paths.total()
    shown = dict([*balances.items()][-1:]) if is_brief else balances
    files = _files_by_name(report)
    columns = [Column("function"), percents("self %"), percents("total %")]
    columns += [numbers("CPU s", is_optional=True), Column("in", is_optional=True)] * (not is_brief)
    columns += [numbers("J" if len(shown) == 1 else f"{scope} J") for scope in shown]
    texts = [
        f"{name} in {files[name]}" if name == NO_SYMBOL and is_brief else name for name in names
    ]
    rows: list[list[Entry]] = []
    for name, text in zip(names, distinct_labels(texts, _LONGEST_NAME), strict=True):
        label = Label(text if is_brief else name, colour=report.function_legend.colour_of(name))
        rows.append([label, own[name] / whole, totals[name] / whole])
        rows[-1] += [totals[name] / NS_PER_S, files[name]] * (not is_brief)
        rows[-1] += [
            joules_entry(it.regions[name]) if name in it.regions else None for it in shown.values()
        ]
    if shown:
        rows += _sums([*shown.values()], len(columns) - len(shown), is_brief)
    yield Table("by-function", columns, rows, is_ordered=is_brief)
    figures = [it.regions[name] for it in shown.values() for name in names if name in it.regions]
    yield from notes([*_remarks(figures, is_brief), *mark_notes(figures)])


def _sums(balances: list[Balance], blanks: int, is_brief: bool) -> list[list[Entry]]:
    """Returns the rows of all MPI calls together, and of the time that the samples do not see."""
    sums = {OFF_CPU: [it.outside for it in balances]}
    if ALL_MPI_CALLS in balances[0].regions:
        sums = {ALL_MPI_CALLS: [it.regions[ALL_MPI_CALLS] for it in balances]} | sums
    least_j = (10 if is_brief else 1) * LISTED_SHARE * balances[-1].low_j
    return [
        [name, *[""] * (blanks - 1), *map(joules_entry, figures)]
        for name, figures in sums.items()
        if figures[-1].high_j > least_j
    ]


def _files_by_name(report: Report) -> dict[str, str]:
    files: dict[str, Counter[str]] = {}
    for path, weight in report.sampled_stacks.paths.items():
        for place in path:
            files.setdefault(place.function, Counter())[place.file_name] += weight
    return {
        name: some(sorted(own, key=lambda it: (-own[it], it)), 1) for name, own in files.items()
    }


def _remarks(figures: list[RegionEnergy], is_brief: bool) -> Iterator[str]:
    reasons = dict.fromkeys(it.energy_j for it in figures if isinstance(it.energy_j, Unavailable))
    if is_brief:
        yield from ["? unresolved; --show functions says why."] * bool(reasons)
        return
    yield from ["Joules include what a function calls, and have 95 % intervals."] * bool(figures)
    yield from (f"? unresolved: {explanation(why)}." for why in [*reasons][:3])


SECTION = Section("functions", "Time and energy by function", _details, _summary)
