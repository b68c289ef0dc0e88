"""`pyxphi record`."""

import argparse

from pyxphi.cli.mpi_mismatch import warn_of_hidden_site_mpi
from pyxphi.errors import InputError
from pyxphi.notices import say
from pyxphi.recording import options
from pyxphi.recording.launcher import launcher_rank
from pyxphi.recording.program import Program
from pyxphi.recording.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pyxphi record [options] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does"
    )
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    options.add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    is_module = arguments.module is not None
    words = [*arguments.module, *arguments.script] if is_module else arguments.script
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        raise InputError("name a script to record, or a module with -m")
    resolved = options.resolve_options(options.keywords_from_flags(arguments))
    program = Program(words[0], words[1:], is_module=is_module)
    warn_of_hidden_site_mpi()
    session = Session(resolved, in_program=False)
    if resolved.output is None and session.folder and launcher_rank() == 0:
        say(f"recording to {session.folder}")
    return program.run(session)
