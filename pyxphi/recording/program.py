"""Runs a script or a module under recording, as the interpreter itself would run it."""

import atexit
import builtins
import importlib.machinery
import importlib.util
import io
import os
import pkgutil
import runpy
import signal
import sys
import types
from collections.abc import Callable, Sequence

from pyxphi.errors import InputError
from pyxphi.recording.aborting import abort_job
from pyxphi.recording.api import describe_failure
from pyxphi.recording.session import Session

# What `python -m` and `python FOLDER` call; unlike runpy's public functions, it leaves
# `__main__` in place for atexit handlers, threads and pickle.
_run_module_as_main: Callable[..., object] = vars(runpy)["_run_module_as_main"]


class Program:
    """Creating one sets `sys.argv` and `sys.path`, and checks that there is something to run."""

    def __init__(self, target: str, arguments: Sequence[str], *, is_module: bool) -> None:
        self._target = target
        self._is_module = is_module
        self._source: bytes | None = None
        self._failure: str | None = None
        self._exit_status = 1
        self._was_interrupted = False
        if is_module:
            _put_first_on_path(os.getcwd())
            _check_module_exists(target)
        elif pkgutil.get_importer(target) is not None:  # a folder or an archive with __main__.py
            _put_first_on_path(os.path.abspath(target), even_if_safe=True)
        else:
            self._source = _read_script(target)
            _put_first_on_path(os.path.dirname(os.path.realpath(target)))
        sys.argv = ["-m" if is_module else target, *arguments]

    def run(self, session: Session) -> int:
        """The recording ends after the program's threads and atexit handlers have."""
        atexit.register(self._finish, session, os.getpid())
        try:
            self._execute()
        except SystemExit as exit_request:
            failure = describe_failure(exit_request)
            if "mpi4py.run" in sys.modules:  # `-m mpi4py` asks for an abort on such an exit
                self._failure = failure
                self._exit_status = exit_request.code if isinstance(exit_request.code, int) else 1
            elif failure:
                session.note_exit(failure)
            raise
        except BaseException as error:
            self._failure = describe_failure(error)
            self._was_interrupted = isinstance(error, KeyboardInterrupt)
            _print_as_uncaught(error)
            return 1
        return 0

    def _execute(self) -> None:
        main = types.ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        _replaced_modules.append(sys.modules["__main__"])
        sys.modules["__main__"] = main
        if self._source is None:
            _run_module_as_main(self._target if self._is_module else "__main__", self._is_module)
            return
        path = os.path.abspath(self._target)
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        exec(compile(self._source, path, "exec", dont_inherit=True), vars(main))

    def _finish(self, session: Session, process_id: int) -> None:
        if os.getpid() != process_id:
            return
        session.finish(self._failure)
        if self._failure and session.size > 1:
            abort_job(self._exit_status)
        if self._was_interrupted:
            sys.stdout.flush()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)


_replaced_modules: list[types.ModuleType] = []  # their code is still on the stack


def _put_first_on_path(entry: str, even_if_safe: bool = False) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = entry
    elif even_if_safe:
        sys.path.insert(0, entry)


def _read_script(path: str) -> bytes:
    try:
        with io.open_code(os.path.abspath(path)) as file:
            source = file.read()
    except OSError as error:
        raise InputError(
            f"cannot open the script {path!r}: {error.strerror}; name a Python file, or a module "
            "with -m (the word `python` is not needed)"
        ) from None
    if b"\0" in source:
        raise InputError(
            f"{path!r} is not Python source, and pyxphi records Python programs only; name a "
            "script, or a module with -m"
        )
    return source


def _check_module_exists(name: str) -> None:
    """Only the top package, since finding a submodule would run its parents' code."""
    top = name.partition(".")[0]
    if not top or (top not in sys.modules and importlib.util.find_spec(top) is None):
        raise InputError(f"there is no module named {name!r}; check its name and PYTHONPATH")


def _print_as_uncaught(error: BaseException) -> None:
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error, traceback
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)
