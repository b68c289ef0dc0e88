"""Chooses the verb and runs it."""

import gc
import importlib
import sys
from collections.abc import Sequence

from pyxphi.cli.command import Parser, run_command
from pyxphi.import_guard import standard_library_first
from pyxphi.version import VERSION

# A verb's module is imported only when it is chosen: `record` must not load the analysis.
VERBS = {
    "record": ("record", "run any program under recording"),
    "report": ("report", "show where a run's time and energy went"),
    "top": ("top", "watch a running job"),
    "compare": ("compare", "compare runs: their scaling, or two groups of repeats"),
    "footprint": ("footprint", "add up the kWh, core-hours, CO2 and cost of runs or a sweep"),
    "export": ("export", "write a run in another tool's format"),
    "import": ("import_trace", "turn an Extrae trace into a run"),
    "sweep": ("sweep", "find the cheapest configuration"),
    "recover": ("recover", "make a killed run's files plain HDF5"),
    "config": ("config", "print what a C or Fortran program needs to mark regions"),
    "doctor": ("doctor", "say what this machine can measure"),
    "calibrate": ("calibrate", "measure how this machine's power sensors respond"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(_dispatch, sys.argv[1:] if arguments is None else arguments)


def _dispatch(arguments: Sequence[str]) -> int:
    is_verb = arguments and arguments[0] in VERBS
    verb = arguments[0] if is_verb else _verb_parser().parse_args(arguments[:1]).verb
    module_name, summary = VERBS[verb]
    if verb != "record":  # the user's program runs in that process
        # Full collections free nothing here, and would take a quarter of a large report's time.
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
    with standard_library_first():
        module = importlib.import_module(f"pyxphi.cli.{module_name}")
    parser = Parser(prog=f"pyxphi {verb}", description=summary)
    module.add_arguments(parser)
    exit_status: int = module.run(parser.parse_args(arguments[1:]))
    return exit_status


def _verb_parser() -> Parser:
    parser = Parser(
        prog="pyxphi",
        description="Where a program's time and joules went.",
        epilog="Start with `mpirun -n 2 pyxphi record -o runs/a PROGRAM`, then `pyxphi report "
        "runs/a`. `python -m pyxphi.run` runs CoMD, the reference workload.",
    )
    parser.add_argument("--version", action="version", version=f"pyxphi {VERSION}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for verb, (_, summary) in VERBS.items():
        verbs.add_parser(verb, help=summary)
    return parser
