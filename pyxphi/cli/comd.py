"""`python -m pyxphi.run`: CoMD under recording, and the closing summary."""

import argparse
import os
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pyxphi
from comd_driver import flags
from comd_driver.errors import ComdError, DeviceError
from pyxphi.cli.command import Parser, run_command
from pyxphi.cli.mpi_mismatch import warn_of_hidden_site_mpi
from pyxphi.errors import InputError, PyxphiError
from pyxphi.notices import say, warn_once
from pyxphi.recording import options
from pyxphi.recording.job.aborting import abort_job
from pyxphi.recording.job.placement import launch_mismatch

if TYPE_CHECKING:
    from comd_driver.parallel import Ranks
    from comd_driver.plan import Plan

# Rank 0 reads every log for the summary, while the other ranks hold their nodes.
_MOST_RANKS_SUMMARISED = 64


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(_run, sys.argv[1:] if arguments is None else arguments)


def _run(words: Sequence[str]) -> int:
    arguments = _parser().parse_args(words)
    keywords = _recording_keywords(arguments)
    warn_of_hidden_site_mpi()
    ranks = _start_mpi()
    from comd_driver.plan import make_plan

    plan = make_plan(flags.parameters_from(arguments), ranks)
    folder, failure = _simulate_recorded(plan, keywords)
    if ranks.rank == 0 and folder is not None:
        _print_summary(folder, ranks.size)
    if failure:
        ranks.share(None)  # if a rank left now, the launcher would cut the summary short
        raise PyxphiError(failure)
    return 0


def _parser() -> Parser:
    parser = Parser(
        prog="python -m pyxphi.run",
        usage="[mpirun -n RANKS] %(prog)s [FLAGS]",
        description="Run CoMD, a molecular-dynamics mini-app, and show where time and energy went.",
    )
    flags.add_flags(parser)
    options.add_flags(parser)
    return parser


def _recording_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    keywords = options.keywords_from_flags(arguments)
    if not options.resolve_options(keywords).offload_counters:
        keywords["offload_counters"] = "auto"
    # The omp device is opened before the recording, too early for OMPT, and declares its own work.
    return {**keywords, "openmp_tracing": False}


def _start_mpi() -> "Ranks":
    # CoMD calls no BLAS, whose idle threads would spin on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # By default libgomp spins for up to 20 ms, which is ruinous as soon as threads share a core.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    try:
        from comd_driver.parallel import Ranks
    except RuntimeError as error:
        raise InputError(
            f"CoMD needs MPI ({str(error).splitlines()[0]}); load your site's MPI module, or "
            "install the `mpich` extra"
        ) from None
    if mismatch := launch_mismatch():
        raise InputError(mismatch)
    return Ranks()


def _simulate_recorded(plan: "Plan", keywords: dict[str, Any]) -> tuple[Path | None, str | None]:
    """The run's folder, and why validation failed if it did."""
    from comd_driver.main import simulate

    with pyxphi.record(**keywords) as recording:
        try:
            validation = simulate(plan, lambda message: warn_once(message, message))
        except ComdError:
            raise
        except Exception as error:
            _end_job(error, plan.ranks)
    return recording.folder, validation.failure


def _end_job(error: Exception, ranks: "Ranks") -> NoReturn:
    """The other ranks cannot know of this error, and would wait for this one for ever."""
    error = ranks.explained(error) if isinstance(error, (DeviceError, MemoryError)) else error
    if ranks.size == 1:
        raise error
    if isinstance(error, PyxphiError):
        say(f"error: {error}")
    elif not isinstance(error, BrokenPipeError):
        traceback.print_exception(error)
    abort_job(getattr(error, "exit_status", 1))
    raise error


def _print_summary(folder: Path, rank_count: int) -> None:
    if rank_count > _MOST_RANKS_SUMMARISED:
        print(f"For the summary: pyxphi report {shlex.quote(str(folder))}")
        return
    from pyxphi.cli.report import print_summary

    try:
        print_summary(folder)
    except PyxphiError as error:  # a lost log is no reason to fail a run that went well
        warn_once("comd-summary", f"there is no summary: {error}")
