"""The command line: one module per verb, each with `add_arguments` and `run`."""

from pyxphi.cli.main import main

__all__ = ["main"]
