"""`%%pyxphi`, which records a notebook's cell and shows its report."""

import argparse
import ast
import contextlib
import linecache
import os
import shlex
import shutil
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display
from markupsafe import Markup

from pyxphi.analysis.logs import open_run
from pyxphi.cli.command import Parser
from pyxphi.errors import InputError
from pyxphi.recording import options
from pyxphi.recording.api import Recording
from pyxphi.recording.session import current_session
from pyxphi.report.loaded_run import Run
from pyxphi.report.renderers.page import page_of
from pyxphi.report.section import Report
from pyxphi.report.sections import full_document

_VARIABLE = "pyxphi_run"
# A cell need not mark any region, and then its samples are all there is to go by.
_DEFAULTS = options.Options(sample=True)
_FRAME = Markup(
    '<iframe sandbox="allow-scripts allow-downloads" srcdoc="{}" title="pyxphi report" '
    'style="width: 100%; height: 50rem; border: 0"></iframe>'
)


def register(shell: Any) -> None:
    magic = partial(_record_cell, shell)
    magic.__doc__ = _parser().format_help()  # for `%%pyxphi?`
    shell.register_magic_function(magic, "cell", "pyxphi")


def _parser() -> Parser:
    description = f"Record this cell, show its report, and keep the run as `{_VARIABLE}`."
    parser = Parser(prog="%%pyxphi", description=description, add_help=False)
    parser.add_argument("--page", action="store_true", help="show the page, with the timeline")
    options.add_flags(parser)
    return parser


def _record_cell(shell: Any, line: str, cell: str) -> object:
    statements, last_expression = _compiled(shell, cell)
    with contextlib.ExitStack() as stack:
        _write_cells(Path(statements.co_filename).parent, stack)
        try:
            arguments = _parser().parse_args([*map(os.path.expanduser, shlex.split(line))])
            recording = _started(arguments)
        except ValueError as error:  # IPython shows this one without a traceback.
            raise UsageError(str(error).replace(" --help`", "?`")) from None
        # These run last to first, also when the cell fails.
        stack.callback(lambda: _show(shell, recording.folder, arguments.page))
        stack.push(recording)
        exec(statements, shell.user_global_ns, shell.user_ns)
        result = eval(last_expression, shell.user_global_ns, shell.user_ns)
    return None if cell.rstrip().endswith(";") else result


def _started(arguments: argparse.Namespace) -> Recording:
    if (session := current_session()) is not None:
        raise InputError(f"this kernel is already recording to {session.folder}; end that first")
    resolved = options.resolve_options(options.keywords_from_flags(arguments), defaults=_DEFAULTS)
    return Recording(resolved, folder_was_named=resolved.output is not None).__enter__()


def _compiled(shell: Any, cell: str) -> tuple[CodeType, CodeType]:
    """Compiles a cell in two parts, since the value of a last expression is the cell's result."""
    source = shell.transform_cell(cell)
    if shell.should_run_async(cell, transformed_cell=source):
        raise UsageError(
            "this cell has `await` at its top level; use `with pyxphi.record():` in it"
        )
    name = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=cell)
    module = shell.transform_ast(shell.compile.ast_parse(source, name))
    has_result = module.body and isinstance(module.body[-1], ast.Expr)
    last = ast.Expression(module.body.pop().value) if has_result else "None"
    return shell.compile(module, name, "exec"), shell.compile(last, name, "eval")


def _write_cells(folder: Path, stack: contextlib.ExitStack) -> None:
    """Writes the cells to the files that Jupyter names them by, until `stack` ends.

    The log takes the text of its sampled lines from files, and a cell is only in memory.
    """
    if not folder.is_absolute():  # Outside Jupyter, a cell's name is no path.
        return
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700)  # If it is there, it is the debugger's, with the same files.
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        for name in [*linecache.cache]:
            if Path(name).parent == folder:
                Path(name).write_text("".join(linecache.getlines(name)), encoding="utf-8")


def _show(shell: Any, folder: Path | None, as_page: bool) -> None:
    if folder is None:  # The recording has said why nothing could be written.
        return
    run = shell.user_ns[_VARIABLE] = Run(folder)
    data = run._repr_mimebundle_()
    if as_page:
        data["text/html"] = str(_FRAME.format(page_of(full_document(Report(open_run(folder))))))
    display(data, raw=True)
