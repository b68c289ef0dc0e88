"""Runs a script or a module under recording, as the interpreter itself would run it."""

import atexit
import builtins
import faulthandler
import functools
import importlib.machinery
import importlib.util
import io
import os
import pkgutil
import re
import runpy
import shutil
import signal
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from pyxphi.errors import InputError
from pyxphi.recording.api import describe_failure
from pyxphi.recording.host import Host
from pyxphi.recording.job.aborting import abort_job
from pyxphi.recording.session import current_session

# What `python -m` and `python FOLDER` call; unlike runpy's public functions, it leaves
# `__main__` in place for atexit handlers, threads and pickle.
_run_module_as_main: Callable[..., object] = vars(runpy)["_run_module_as_main"]

# pip begins a script with two lines for the shell where the interpreter's path is too long for #!.
_PYTHON_START = re.compile(rb"(?!#!)|.*(python|pypy)|.*\n['\"]+exec['\"]")


def is_python(target: str) -> bool:
    """Returns whether `target` is for Python to run, and not a command."""
    if os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
        return True  # a pipe, which can be read only once
    try:
        with open(target, "rb") as file:
            start = file.read(4096)
    except IsADirectoryError:
        return os.path.exists(os.path.join(target, "__main__.py")) or not shutil.which(target)
    except OSError:  # a folder inside an archive, a name on PATH, or nothing
        return pkgutil.get_importer(target) is not None or target.endswith(".py")
    if pkgutil.get_importer(target) is not None or target.endswith(".py"):
        return True
    if b"\0" in start:
        return False
    # What cannot be executed has only ever been able to run as Python.
    return bool(_PYTHON_START.match(start)) or not (os.access(target, os.X_OK) or _is_shell(start))


def _is_shell(start: bytes) -> bool:
    return re.match(rb"#!.*sh\b", start) is not None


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
        self._plain_command = [sys.executable, *["-m"] * is_module, target, *arguments]

    def run(self, session: Host) -> int:
        """The recording ends after the program's threads and atexit handlers have."""
        atexit.register(self._finish, session, os.getpid())
        sys.orig_argv = self._plain_command
        _finish_before_exec(session)
        try:
            self._execute()
        except SystemExit as exit_request:
            failure = describe_failure(exit_request)
            if "mpi4py.run" in sys.modules:  # `-m mpi4py` asks for an abort on such an exit
                self._failure = failure
                self._exit_status = exit_request.code if isinstance(exit_request.code, int) else 1
            elif failure:
                session.describe("/", failure=failure)
            raise
        except BaseException as error:
            self._failure = describe_failure(error)
            self._was_interrupted = isinstance(error, KeyboardInterrupt)
            _print_as_uncaught(error)
            return 1
        return 0

    def _execute(self) -> None:
        main = types.ModuleType("__main__")
        vars(main).update(__builtins__=builtins)
        if sys.version_info < (3, 14):
            vars(main).update(__annotations__={})
        _replaced_modules.append(sys.modules["__main__"])
        sys.modules["__main__"] = main
        if self._source is None:
            _run_module_as_main(self._target if self._is_module else "__main__", self._is_module)
            return
        path = os.path.abspath(self._target)
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __loader__=loader)
        if sys.version_info < (3, 15):
            vars(main).update(__cached__=None)
        exec(compile(self._source, path, "exec", dont_inherit=True), vars(main))

    def _finish(self, session: Host, process_id: int) -> None:
        if os.getpid() != process_id:
            return
        _disarm_timers()
        aborts = bool(self._failure and session.has_other_ranks and session.options.abort_on_error)
        session.finish(self._failure, ends_job=aborts)
        if aborts:
            abort_job(self._exit_status)
        if self._was_interrupted:
            sys.stdout.flush()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)


_replaced_modules: list[types.ModuleType] = []  # their code is still on the stack


def _disarm_timers() -> None:
    """Without pyxphi the process would have ended by now, and none of them would ever ring."""
    faulthandler.cancel_dump_traceback_later()
    for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
        signal.setitimer(timer, 0)
    signal.signal(signal.SIGALRM, signal.SIG_IGN)  # for those of timer_create


def _finish_before_exec(session: Host) -> None:
    """Has `os.execv` and its kin write the log first, since they end the recording's threads."""

    def finishing(execute: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(execute)
        def finish_and_execute(path: Any, *arguments: Any, **keywords: Any) -> Any:
            is_found = isinstance(path, int) or os.access(path, os.X_OK)
            if is_found and session is current_session() and session.context:
                session.context.note_problem(
                    "the program replaced itself by exec, and what ran after that is not recorded; "
                    "record that program, or start it as a child"
                )
                session.finish(is_before_exec=True)
            return execute(path, *arguments, **keywords)

        return finish_and_execute

    os.execv, os.execve = finishing(os.execv), finishing(os.execve)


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
            f"cannot open the script {path!r}: {error.strerror}; name a Python file, a module "
            "with -m, or a command"
        ) from None
    if b"\0" in source:
        raise InputError(
            f"{path!r} is not Python source; name a script, a module with -m, or a command"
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
