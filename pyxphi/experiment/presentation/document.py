"""A sweep's results as a document, for the terminal and the page."""

import math
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyxphi.experiment.controls.knobs import HOST_FREQUENCY
from pyxphi.experiment.presentation import phrases
from pyxphi.experiment.presentation.charts import pictures
from pyxphi.experiment.presentation.phrases import (
    NAMES,
    UNITS,
    estimate_text,
    settings_text,
    true_frequency_text,
)
from pyxphi.experiment.records import (
    OBJECTIVES,
    Best,
    Configuration,
    Execution,
    Level,
    SweepResults,
)
from pyxphi.report import blocks
from pyxphi.report.blocks import Block, Card, Chapter, Document, Text
from pyxphi.report.tables import Column, Entry, Remarked, Table, counts
from pyxphi.report.wording import counted

_MOST_DRAWN = 24  # static configurations with charts and a table; more make a browser slow
_MOST_FAILURES, _MOST_FAILURES_IN_BRIEF = 50, 5
_KEY = Text("Figures are means with 95 % intervals. All configurations are in results.csv.")
_NOT_DRAWN = Text(f"Only the first {_MOST_DRAWN} static configurations are drawn.", "note")
_TRUE_FREQUENCY = Column("true GHz", "{:.3f}".format)
_FIGURE_COLUMNS = [Column(f"{NAMES[name]} {UNITS[name]}", phrases.number_text) for name in NAMES]


def results_document(results: SweepResults, page: Path | None = None) -> Document:
    """Returns the whole document, or a brief one that refers to the `page` with the rest."""
    plan, is_whole = results.plan, page is None
    chapters = [_overview(results)] if len(results.best) > 1 or results.compared else []
    for number, best in enumerate(results.best, start=1):
        name, content = f"static-{number}", [*_optima(best)]
        if is_whole and best.optima:
            content += _details(name, best) if number <= _MOST_DRAWN else [_NOT_DRAWN]
        chapters.append(Chapter(name, settings_text(best.static) or "Optima", content))
    if results.failures:
        chapters.append(Chapter("failures", "Failures", [*_failures(results, is_whole)]))
    if is_whole:
        chapters.append(Chapter("method", "How it was made", [_KEY, *_method(results)]))
    else:
        chapters.append(Chapter("files", "Files", [_KEY, Text(str(page), "verbatim")]))

    scope = [counted(len(results.runs), "execution"), f"{results.search} search"]
    scope.append(f"region {plan.region}" if plan.region else "whole program")
    if plan.max_slowdown_percent is not None:
        scope.append(f"at most {plan.max_slowdown_percent:g} % slower than the fastest")
    title = f"The cheapest configuration on {plan.system}"
    return Document(title, ", ".join(scope), [*map(phrases.notice_text, results.notices)], chapters)


def _overview(results: SweepResults) -> Chapter:
    objective = results.plan.objective
    solved = [best for best in (*results.best, *results.compared) if objective in best.optima]
    if results.compared:
        solved.sort(key=lambda best: settings_text(best.static))
    columns = [Column("system"), Column("configuration"), *_FIGURE_COLUMNS]
    columns.append(Column("verdict", is_optional=True))
    rows = []
    for best in solved:
        row, verdict = best.optima[objective].row, phrases.verdict(best, objective)
        settings = ", ".join([settings_text(row.static | row.config), *true_frequency_text(row)])
        rows.append([row.system, settings, *_figures(row), verdict.partition(":")[0]])
    table = Table("optima", columns, rows, rest_in="results.json", reasons_in="")
    return Chapter("optima", f"Least {NAMES[objective]} for each static configuration", [table])


def _optima(best: Best) -> Iterator[Block]:
    if not best.optima:
        yield Text("No execution has succeeded.")
        return
    yield blocks.Cards([_card(best, objective) for objective in best.optima])
    if len(best.rows) < best.space_size:
        yield Text(f"{len(best.rows)} of {best.space_size} configurations ran.", "note")
    for objective, optimum in best.optima.items():
        if optimum.chosen_by == "model":
            runs = optimum.row.succeeded
            check = f"confirmed by {runs} executions" if runs > 1 else "not yet confirmed"
            yield Text(f"The models chose the {NAMES[objective]} optimum, {check}.", "note")


def _card(best: Best, objective: str) -> Card:
    row = best.optima[objective].row
    slowdown = row.slowdown_percent
    costs = {name: f"{NAMES[name]} {estimate_text(row, name)}" for name in OBJECTIVES}
    costs["time"] += f", {slowdown:.1f} % slower than the fastest" if slowdown else ", the fastest"
    del costs[objective]
    verdict = phrases.verdict(best, objective)
    details = [settings_text(row.config), *true_frequency_text(row), *costs.values()]
    return Card(f"Least {NAMES[objective]}", estimate_text(row, objective), verdict, details)


def _details(name: str, best: Best) -> list[Block]:
    objective, space = best.plan.objective, best.plan.space
    ranked = sorted(
        best.rows, key=lambda r: (not r.within_limit, r.figure(objective).value or math.inf)
    )
    numeric = {key for key in space if all(type(level) in (int, float) for level in space[key])}
    columns = [Column(key, str if key in numeric else None) for key in space]
    frequency_count = int(any(row.true_frequency_ghz for row in ranked))
    columns += [_TRUE_FREQUENCY] * frequency_count + _FIGURE_COLUMNS
    columns += [Column("slow-down %", "{:.1f}".format), counts("runs"), Column("remarks")]
    rows = []
    for row in ranked:
        rest: list[Entry] = [row.slowdown_percent, row.succeeded, _remarks(row)]
        levels = [*map(_level, row.config.values()), *[row.true_frequency_ghz] * frequency_count]
        rows.append([*levels, *_figures(row), *rest])
    marked = [number for number, row in enumerate(ranked) if objective in row.optimum_for]
    table = Table(
        name, columns, rows, rest_in="results.csv", marked=marked, reasons_in="executions.csv"
    )
    return [*pictures(name, best), blocks.Heading("Configurations"), table]


def _level(level: Level) -> Entry:
    """Keeps a number a number, so that a page sorts it as one."""
    return phrases.level_text(level) if isinstance(level, str | bool | list) else level


def _figures(row: Configuration) -> Iterator[Entry]:
    for objective in OBJECTIVES:
        mean = row.figure(objective)
        yield mean and Remarked(mean, "{}" + phrases.interval_text(row, objective))


def _remarks(row: Configuration) -> str:
    remarks = [f"least {NAMES[objective]}" for objective in row.optimum_for]
    remarks += ["Pareto"] * row.pareto + ["too slow"] * (row.within_limit is False)
    return ", ".join(remarks + [f"{row.failed} failed"] * bool(row.failed))


def _failures(results: SweepResults, is_whole: bool) -> Iterator[Block]:
    most = _MOST_FAILURES if is_whole else _MOST_FAILURES_IN_BRIEF
    for run in results.failures[:most]:
        settings = settings_text(run.static | run.config)
        yield Text(f"executions/{run.number:05d}/output.txt ({settings}): {run.reason}")
        if is_whole and run.output_tail:
            yield blocks.Folded("Its last lines", [Text("\n".join(run.output_tail), "verbatim")])
    if len(results.failures) > most:
        yield Text(f"All {len(results.failures):,} are in executions.csv.", "note")


def _controls_text(runs: Sequence[Execution]) -> str:
    pairs = {pair for run in runs for pair in run.control_methods.items()}
    # The first release had only the frequency.
    pairs |= {(HOST_FREQUENCY, run.frequency_method) for run in runs if run.frequency_method}
    methods = ", ".join(f"{name} through {method}" for name, method in sorted(pairs))
    return f"{methods}; set and read back" if methods else "none set"


def _method(results: SweepResults) -> list[Block]:
    plan, timing, runs = results.plan, results.plan.timing, results.runs
    cooldown = f"up to {timing.cooldown_s:g} s" if timing.cooldown_s else "none"
    if rests := [run for run in runs if run.cooldown_end]:
        early = sum(run.cooldown_end == "baseline" for run in rests)
        cooldown += f", and {sum(run.cooldown_s for run in rests) / len(rests):.1f} s on average; "
        cooldown += f"{early} of {len(rests)} ended early, with power back at its baseline"
    rounds = counted(plan.repeats, "shuffled round")
    facts = {
        "variables": settings_text(dict(plan.env)) or "none",
        "launcher": ", ".join(dict.fromkeys(run.launcher for run in runs)) or "none yet",
        "controls": _controls_text(runs),
        "idle windows": f"{timing.idle_before_s:g} s before and {timing.idle_after_s:g} s after",
        "cool-down": cooldown,
        "order": "chosen by models of time and power" if results.search == "model" else rounds,
        "intervals": "Student's; with under three runs, from the pooled relative deviation",
    }
    return [Text(shlex.join(plan.command), "verbatim"), blocks.Facts(list(facts.items()))]
