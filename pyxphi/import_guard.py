"""Keeps pyxphi's imports and the program's apart, where the program has a `csv.py` of its own."""

import contextlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType

_STANDARD_FOLDER = os.path.dirname(os.__file__)


def with_standard_library_first(path: list[str]) -> list[str]:
    return [*filter(_is_standard, path), *path]


@contextlib.contextmanager
def standard_library_first() -> Iterator[None]:
    """Within the block a standard module's name means that module. Afterwards it means the
    program's again, whether or not the program has imported that yet.
    """
    shadowed, added = _shadowed_names(), list(filter(_is_standard, sys.path))
    if not shadowed:
        yield
        return
    programs = _take_modules(shadowed, standard=False)
    sys.path[:0] = added
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)
        _take_modules(shadowed, standard=True)
        sys.modules.update(programs)


def _is_standard(entry: object) -> bool:
    return entry == _STANDARD_FOLDER or str(entry).endswith("lib-dynload")


def _shadowed_names() -> set[str]:
    """Returns the standard modules that a file earlier on `sys.path` hides."""
    names = set()
    for folder in sys.path:
        if _is_standard(folder):
            break
        with contextlib.suppress(OSError, TypeError):
            for entry in os.listdir(folder or "."):
                name, _, suffix = entry.partition(".")
                if name in sys.stdlib_module_names and (
                    suffix == "py" or os.path.exists(os.path.join(folder, entry, "__init__.py"))
                ):
                    names.add(name)
    return names - {"encodings"}  # the interpreter has loaded it before any script


def _take_modules(names: set[str], *, standard: bool) -> dict[str, ModuleType]:
    """Takes either the standard or the program's modules of those names out of `sys.modules`."""
    taken = {}
    for name in names & sys.modules.keys():
        spec = getattr(sys.modules[name], "__spec__", None)
        if spec and spec.has_location and spec.origin.startswith(_STANDARD_FOLDER) == standard:
            for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                taken[each] = sys.modules.pop(each)
    return taken
