"""`pyxphi config`."""

import argparse

from pyxphi import lib
from pyxphi.errors import InputError

_ANSWERS = {
    "cflags": (f"-I{lib.FOLDER}", "the compiler's flags for xphi.h"),
    "fortran-source": (str(lib.FOLDER / "xphi.f90"), "the source file of the Fortran module xphi"),
    "libs": (f"-L{lib.FOLDER} -lxphi -Wl,-rpath,{lib.FOLDER}", "the linker's flags for libxphi"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (answer, summary) in _ANSWERS.items():
        parser.add_argument(
            f"--{name}", action="append_const", const=answer, dest="answers", help=summary
        )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.answers:
        raise InputError(f"name what to print: {', '.join(f'--{name}' for name in _ANSWERS)}")
    print(*arguments.answers)
    return 0
