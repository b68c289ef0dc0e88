"""A sweep's results and its dry run, for a terminal."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import RenderableType
from rich.table import Table

from pyxphi.report.sweep import wording
from pyxphi.report.sweep.wording import Row, duration_text, estimate_text, settings_text
from pyxphi.report.terminal import heading, line, print_blocks, print_unwrapped, table

_MOST_FAILURES_SHOWN = 5
_LAUNCHERS = {
    "local": "here",
    "srun": "in this Slurm allocation",
    "sbatch": "as one Slurm job each, queueing not counted",
}


def print_results(results: Row, folder: Path) -> None:
    print_blocks(_blocks(results))
    print_unwrapped(str(folder / "results.html"))


def print_preview(preview: Row) -> None:
    """Each command is quoted as a shell would need it, although none is used."""
    for each in preview["commands"]:
        variables = [f"{name}={shlex.quote(text)}" for name, text in each["env"].items()]
        remark = "; ".join(
            filter(None, [settings_text(each["static"] | each["config"]), each["job"]])
        )
        command = " ".join([*variables, shlex.join(each["command"])])
        print_unwrapped(f"{command}  # {remark}" if remark else command)
    count = preview["executions"]
    if unknown := count - len(preview["commands"]):
        print(f"# and {unknown} more, which the search chooses from the results")
    finished = f", after {preview['finished']} finished" if preview["finished"] else ""
    print(f"# {count} executions {_LAUNCHERS[preview['launcher']]}{finished}")
    run = "the run" if preview["run_s"] is None else f"about {preview['run_s']:.3g} s of running"
    print(f"# each: {preview['idle_s']:g} s idle, {run}, up to {preview['cooldown_s']:g} s cooling")
    span = " to ".join(
        dict.fromkeys(duration_text(preview[end]) for end in ("shortest_s", "longest_s"))
    )
    unknown_part = ", plus the runs (set timing.expected_run_s)" if preview["run_s"] is None else ""
    print(f"# expected duration: {span}{unknown_part}")


def _blocks(results: Row) -> Iterator[RenderableType]:
    for notice in results["notices"]:
        yield line(notice, "bold yellow")
    yield line(f"{results['system']}: {wording.scope_text(results)}", "bold")
    for best in results["best"]:
        yield heading(settings_text(best["static"]) or "Optima")
        yield from _optima(best, results)
    if results["compared"]:
        yield heading("Systems")
        yield _systems_table(results)
    if failures := [run for run in results["runs"] if run["status"] != "ok"]:
        yield heading("Failures" if len(failures) <= _MOST_FAILURES_SHOWN else "The first failures")
    for run in failures[:_MOST_FAILURES_SHOWN]:
        settings = settings_text(run["static"] | run["config"])
        yield line(f"executions/{run['number']:05d}/output.txt ({settings}): {run['reason']}")
    yield "\nMeans with 95 % intervals. All configurations are in results.csv and in"


def _optima(best: Row, results: Row) -> Iterator[RenderableType]:
    optima = {objective: optimum for objective, optimum in best["optima"].items() if optimum}
    if not optima:
        yield "No execution has succeeded."
        return
    rows = [(objective, settings_text(each["config"]), each) for objective, each in optima.items()]
    yield _table(["least", "configuration"], rows)
    for objective, optimum in optima.items() if wording.space_size(results) > 1 else ():
        yield line(f"{objective}: {wording.verdict(optimum, objective)}")
    if coverage := wording.coverage_text(best, results):
        yield line(coverage)


def _systems_table(results: Row) -> Table:
    objective = results["plan"]["objective"]
    optima = [each["optima"][objective] for each in results["best"] + results["compared"]]
    rows = [
        (each["system"], settings_text(each["static"] | each["config"]), each)
        for each in sorted(filter(None, optima), key=lambda each: settings_text(each["static"]))
    ]
    return _table(["system", f"least {objective}"], rows)


def _table(headers: Sequence[str], rows: Sequence[tuple[str, str, Row]]) -> Table:
    is_modelled = any(figures["source"] == "modelled" for *_, figures in rows)
    cells = [
        [first, second, *(estimate_text(figures, objective) for objective in wording.UNITS)]
        for first, second, figures in rows
    ]
    grid = table([*headers, *wording.UNITS], cells, text_columns=len(headers))
    for column, objective in zip(grid.columns[len(headers) :], wording.UNITS, strict=True):
        column.header = wording.heading(objective, is_modelled).replace("modelled ", "modelled\n")
    return grid
