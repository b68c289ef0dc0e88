"""`pyxphi sweep`: runs a plan and reports its cheapest configurations."""

import argparse
from dataclasses import replace
from pathlib import Path

from pyxphi.errors import InputError, PyxphiError
from pyxphi.experiment.controls.originals import restore_abandoned
from pyxphi.experiment.execution.processes import interruptible_once
from pyxphi.experiment.folder import SweepFolder
from pyxphi.experiment.plan.definition import LAUNCHERS, Plan
from pyxphi.experiment.plan.toml_file import SETTINGS, checked, load_plan
from pyxphi.experiment.presentation.document import results_document
from pyxphi.experiment.presentation.files import write_results
from pyxphi.experiment.presentation.preview import preview_document
from pyxphi.experiment.presentation.progress import shown_progress
from pyxphi.experiment.preview import preview
from pyxphi.experiment.records import OBJECTIVES, SweepResults
from pyxphi.experiment.results import summarise
from pyxphi.experiment.runner import run_sweep
from pyxphi.experiment.search.schedule import schedule_for
from pyxphi.notices import say
from pyxphi.recording.job.launcher import current_launch
from pyxphi.recording.options import flag_name
from pyxphi.report.json_text import json_text
from pyxphi.report.renderers.terminal import print_document

_OVERRIDES = ("launcher", "objective", "budget", "max_slowdown_percent")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("plan", type=Path, metavar="PLAN.toml")
    add("-o", "--output", type=Path, metavar="DIR", help="the sweep's folder; an old one resumes")
    add(
        "--search",
        choices=("grid", "model"),
        help="grid (the default) runs every configuration; model runs those that models suggest",
    )
    add("--dry-run", action="store_true", help="print the commands and the expected duration")
    add("--report-only", action="store_true", help="report what has finished and run nothing")
    add("--retry-failed", action="store_true", help="run the failed executions again")
    add("--json", action="store_true", help="print one JSON object instead of the tables")
    add("--html", type=Path, metavar="FILE", help="write the page here as well as in DIR")
    add(
        "--compare",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="list this other sweep's optima too, such as another system's; may be repeated",
    )
    add = parser.add_argument_group("in place of the plan's own setting").add_argument
    add("--launcher", choices=LAUNCHERS, help="auto is Slurm inside an allocation, else local")
    add("--objective", choices=OBJECTIVES, help="what the search minimises; energy by default")
    add("--budget", type=int, metavar="N", help="the search's executions per static configuration")
    add(
        "--max-slowdown-percent",
        type=float,
        metavar="P",
        help="an optimum may take at most this much longer than the fastest configuration",
    )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.dry_run:
        _restore_settings()
    plan = _plan_with_flags(arguments)
    if arguments.dry_run:
        return _dry_run(plan, arguments)
    folder = _checked_folder(arguments)
    if arguments.report_only:
        folder.stored()
    else:
        _sweep(plan, folder, arguments)
    results = _results(plan, folder, arguments)
    write_results(results, folder.path, arguments.html)
    if arguments.json:
        print(json_text(results))
    else:
        print_document(results_document(results, arguments.output / "results.html"))
    if results.runs and not any(each.succeeded for each in results.runs):
        raise PyxphiError(f"every execution failed; the last because {results.runs[-1].reason}")
    return 0


def _restore_settings() -> None:
    for message in restore_abandoned():
        say(message)


def _plan_with_flags(arguments: argparse.Namespace) -> Plan:
    given = {
        name: checked(flag_name(name), value, SETTINGS[name])
        for name in _OVERRIDES
        if (value := getattr(arguments, name)) is not None
    }
    return replace(load_plan(arguments.plan), **given)


def _checked_folder(arguments: argparse.Namespace) -> SweepFolder:
    """Returns the folder. What would spoil the report is refused now, not hours later."""
    if arguments.output is None:
        raise InputError("-o DIR is missing; name a folder for the sweep")
    if current_launch().wants_mpi_ranks:
        raise InputError("start the sweep once, without mpirun or srun; its command holds those")
    for other in arguments.compare:
        SweepFolder(other).stored()
    return SweepFolder(arguments.output)


def _dry_run(plan: Plan, arguments: argparse.Namespace) -> int:
    search, done = arguments.search or "grid", []
    if arguments.output:
        folder = SweepFolder(arguments.output)
        plan, search = folder.continued(plan, arguments.search)
        done = [e for e in folder.executions() if e.succeeded or not arguments.retry_failed]
    planned = preview(plan, schedule_for(plan, search), done)
    if arguments.json:
        print(json_text(planned))
    else:
        print_document(preview_document(planned))
    return 0


def _sweep(plan: Plan, folder: SweepFolder, arguments: argparse.Namespace) -> None:
    schedule_for(*folder.continued(plan, arguments.search))  # refuses before the folder is made
    try:
        with interruptible_once(), folder.locked(), shown_progress() as progress:
            plan, search = folder.continued(plan, arguments.search)
            folder.store(plan, search)
            run_sweep(plan, schedule_for(plan, search), folder, progress, arguments.retry_failed)
    except KeyboardInterrupt:
        say("interrupted; the same command resumes, and --report-only shows the results so far")
        raise
    except OSError as error:
        raise PyxphiError(f"the sweep stopped: {error}; the same command resumes it") from None
    finally:
        _restore_settings()  # in case the agent on this node was killed, or could not


def _results(plan: Plan, folder: SweepFolder, arguments: argparse.Namespace) -> SweepResults:
    others = [
        summarise(*it.stored(), it.executions()) for it in map(SweepFolder, arguments.compare)
    ]
    return summarise(*folder.continued(plan, arguments.search), folder.executions(), others)
