"""A sweep's page."""

import itertools
import math
from collections import defaultdict
from typing import Any

from pyxphi.report.page.render import render_page
from pyxphi.report.sweep import figures, wording
from pyxphi.report.sweep.wording import Row

# Beyond these a browser becomes slow. The CSV files always hold everything.
_MOST_DRAWN_SECTIONS = 24
_MOST_ROWS = 2000
_MOST_PAIRS = 6
_MOST_FAILURES = 50


def sweep_page(results: Row) -> str:
    rows_by_static = defaultdict(list)
    for row in results["configurations"]:
        rows_by_static[repr(row["static"])].append(row)
    return render_page(
        "sweep.html",
        title=f"The cheapest configuration on {results['system']}",
        subtitle=wording.scope_text(results),
        results=results,
        plan=results["plan"],
        sections=[
            _section(best, rows_by_static[repr(best["static"])], results["plan"])
            for best in results["best"][:_MOST_DRAWN_SECTIONS]
        ],
        failures=[run for run in results["runs"] if run["status"] != "ok"][:_MOST_FAILURES],
        cooldown=_cooldown_text(results),
        frequency=_frequency_text(results),
        has_choice=wording.space_size(results) > 1,
        figure_columns=_figure_columns,
        most_rows=_MOST_ROWS,
        wording=wording,
    )


def _section(best: Row, rows: list[Row], plan: Row) -> dict[str, Any]:
    space, limit = plan["space"], plan["max_slowdown_percent"]
    varied = [name for name, levels in space.items() if len(levels) > 1]
    pairs = list(itertools.islice(itertools.combinations(varied, min(len(varied), 2)), _MOST_PAIRS))
    drawn = [plan["objective"]] if len(pairs) > 1 else list(wording.UNITS)
    return {
        "best": best,
        "rows": sorted(rows, key=lambda row: _rank(row, plan["objective"])),
        "front": best["optima"]["energy"] and figures.pareto_front(rows, best, limit),
        "heat_maps": [
            (objective, figures.heat_map(rows, space, axes, best, objective))
            for objective in drawn
            for axes in pairs
            if axes and best["optima"][objective]
        ],
        "is_projected": len(pairs) > 1,
    }


def _rank(row: Row, objective: str) -> tuple[bool, float]:
    return not row["within_limit"], wording.mean_of(row, objective) or math.inf


def _figure_columns(is_modelled: bool) -> list[tuple[str, str]]:
    return [(wording.heading(objective, is_modelled), "number") for objective in wording.UNITS]


def _frequency_text(results: Row) -> str:
    methods = sorted({run["frequency_method"] for run in results["runs"]} - {None})
    return f"set through {' and '.join(methods)}, and read back" if methods else "not set"


def _cooldown_text(results: Row) -> str:
    limit_s = results["plan"]["timing"]["cooldown_s"]
    rests = [run for run in results["runs"] if run["cooldown_end"]]
    if not rests:
        return f"up to {limit_s:g} s" if limit_s else "none"
    early = sum(run["cooldown_end"] == "baseline" for run in rests)
    mean_s = sum(run["cooldown_s"] for run in rests) / len(rests)
    return (
        f"up to {limit_s:g} s, and {mean_s:.1f} s on average; {early} of {len(rests)} ended early, "
        "with power back at its baseline"
    )
