"""Puts the PMPI shim between the program and its MPI, and follows MPI's start and end."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

from pyxphi.notices import warn_once
from pyxphi.recording import _pmpi

_MPI_MODULE = "mpi4py.MPI"
_TOO_LATE = (
    "mpi4py.MPI was imported before pyxphi could intercept it; "
    "import pyxphi first, or run the program with `pyxphi record`"
)

Hook = Callable[[], None]


class _State:
    is_loaded = False
    failure: str | None = None
    after_init: Hook | None = None
    before_finalize: Hook | None = None
    mpi4py_library = 0  # the shim's name for the MPI that mpi4py is linked with
    is_importing = False
    began_during_import = False
    import_began_ns: int | None = None


_state = _State()


def load() -> None:
    """Intercept the MPI calls of everything that is loaded from now on. This starts no MPI."""
    if _state.is_loaded:
        return
    _state.is_loaded = True
    if _MPI_MODULE in sys.modules:
        _state.failure = _TOO_LATE
    elif refusal := _pmpi.publish(_on_init, _on_finalize):
        _state.failure = f"pyxphi cannot intercept MPI calls: {refusal}"
    else:
        sys.meta_path.insert(0, _Mpi4pyFinder())


def status() -> str | None:
    """Why MPI calls go unseen, or None if they do not."""
    if not _state.is_loaded:
        return _TOO_LATE if _MPI_MODULE in sys.modules else None
    if _state.failure is None and (version := _pmpi.untraced_version()):
        return (
            f"pyxphi cannot trace the MPI library {version!r}; it traces one library in a "
            "process, with the binary interface of MPICH, Open MPI or the MPI 5 standard"
        )
    return _state.failure


def import_began_ns() -> int | None:
    """When the import of mpi4py.MPI began, if it was that import which started MPI."""
    return _state.import_began_ns if _state.began_during_import else None


def set_hooks(after_init: Hook | None, before_finalize: Hook | None) -> None:
    """Run these right after mpi4py's MPI has started, and right before it ends.

    Both may use mpi4py, and their MPI calls count as pyxphi's own. Neither runs for an MPI that a
    C library starts or ends while mpi4py.MPI is not loaded, when the interpreter is finalising, in
    a forked child, or if `load` came too late.
    """
    _state.after_init, _state.before_finalize = after_init, before_finalize


@contextlib.contextmanager
def own_messages() -> Iterator[None]:
    """Leave this thread's MPI calls out of the trace."""
    _pmpi.begin_own_messages()
    try:
        yield
    finally:
        _pmpi.end_own_messages()


def _on_init(library: int) -> None:
    if library == _state.mpi4py_library:
        if _state.is_importing:
            _state.began_during_import = True
        else:
            _run_hook(_state.after_init)


def _on_finalize(library: int) -> None:
    if library == _state.mpi4py_library:
        _run_hook(_state.before_finalize)


def _run_hook(hook: Hook | None) -> None:
    if hook is None:
        return
    try:
        with own_messages():
            hook()
    except Exception as error:
        warn_once("mpi hook", f"a step at the start or end of MPI failed: {error!r}")


class _Mpi4pyLoader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        _state.mpi4py_library = _pmpi.library_of(os.fsencode(self.path))
        _pmpi.offer_only(_state.mpi4py_library)
        try:
            return super().create_module(spec)
        finally:
            _pmpi.offer_only(0)

    def exec_module(self, module: ModuleType) -> None:
        _state.is_importing = True
        try:
            super().exec_module(module)
        finally:
            _state.is_importing = False
        if _state.began_during_import:
            # The import system does this only after we return, and the hook needs it now.
            vars(sys.modules["mpi4py"])["MPI"] = module
            _run_hook(_state.after_init)


class _Mpi4pyFinder:
    """Lets the other finders find mpi4py.MPI, and then has it loaded by `_Mpi4pyLoader`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _MPI_MODULE:
            return None
        _state.import_began_ns = time.monotonic_ns()
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(name, path, target):
                if isinstance(spec.loader, ExtensionFileLoader):
                    spec.loader = _Mpi4pyLoader(name, spec.loader.path)
                return spec
        return None
