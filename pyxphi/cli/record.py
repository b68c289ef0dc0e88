"""`pyxphi record`."""

import argparse

from pyxphi.cli.mpi_mismatch import warn_of_hidden_site_mpi
from pyxphi.errors import InputError
from pyxphi.notices import say
from pyxphi.recording import options
from pyxphi.recording.command import Command
from pyxphi.recording.host import Host
from pyxphi.recording.job.launcher import launcher_rank
from pyxphi.recording.program import Program, is_python

# Nobody may have marked a command, so its samples and counters are all there is to go by. At
# this rate a call of 5 ms has two samples, which is what its own joules need.
_COMMAND_DEFAULTS = options.Options(sample=True, sample_hz=499.0, offload_counters=("auto",))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pyxphi record [options] [--] (COMMAND | SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        help="an executable, a name on PATH or a script, and its arguments",
    )
    options.add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    is_module = arguments.module is not None
    words = [*arguments.module, *arguments.command] if is_module else arguments.command
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        raise InputError("name a script or a command to record, or a module with -m")
    given = options.keywords_from_flags(arguments)
    program: Program | Command
    if is_module or is_python(words[0]):
        resolved = options.resolve_options(given)
        program = Program(words[0], words[1:], is_module=is_module)
        warn_of_hidden_site_mpi()
    else:
        resolved = options.resolve_options(given, defaults=_COMMAND_DEFAULTS)
        program = Command(words[0], words[1:])
    session = Host(resolved, "program" if isinstance(program, Program) else "parent")
    if resolved.output is None and session.folder and launcher_rank() == 0:
        say(f"recording to {session.folder}")
    return program.run(session)
