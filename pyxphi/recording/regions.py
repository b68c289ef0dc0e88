"""`region`, `begin` and `end`. The native `region` calls in here only for what it has not seen."""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

from pyxphi.errors import InputError
from pyxphi.log.tables.regions import KINDS
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording._recorder import Region, region
from pyxphi.recording.session import current_context

__all__ = ["Region", "begin", "end", "make_region", "region"]

LONGEST_NAME = 10_000
_MOST_REMEMBERED_NAMES = 1 << 16


def make_region(
    name: str,
    kind: str | None = None,
    offload: bool = False,
    flops: float | None = None,
    bytes: float | None = None,
) -> Region:
    if not isinstance(name, str):
        raise InputError(f"a region's name is text, not {name!r}")
    if kind is not None and kind not in KINDS:
        raise InputError(f"a region's kind cannot be {kind!r}; use one of {', '.join(KINDS)}")
    plain = _plain_region(name, kind, offload)
    if flops is None and bytes is None:
        return plain
    return Region(plain.name, kind, offload, _work("flops", flops), _work("bytes", bytes))


def begin(
    name: str, *, kind: str | None = None, flops: float | None = None, bytes: float | None = None
) -> None:
    """Open a region that `end` closes, for code that cannot use `with`."""
    _recorder.begin(make_region(name, kind, False, flops, bytes))


def end(name: str | None = None) -> None:
    """Close the innermost region that `begin` opened in this thread, or the one of that name."""
    if not _recorder.end(name):
        problem = (
            f"pyxphi.end({'' if name is None else repr(name)}) has no matching pyxphi.begin in "
            "this thread and recording, and is passed over"
        )
        warn_once("end without begin", problem)
        if (context := current_context()) and not context.journal.add_to_number("unmatched", 1):
            context.note_problem(problem)


def default_name(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


@functools.lru_cache(maxsize=_MOST_REMEMBERED_NAMES)
def _plain_region(name: str, kind: str | None, is_offload: bool) -> Region:
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"a region's name has 1 to {LONGEST_NAME} characters, not {len(name)}")
    # Equal to `name`, but a plain str even if that is a member of an enum.
    return Region(str.__str__(name), kind and str.__str__(kind), is_offload)


def _work(keyword: str, amount: float | None) -> float:
    if amount is None:
        return math.nan
    try:
        if 0 <= amount < math.inf:
            return float(amount)
    except (TypeError, ValueError):
        pass
    raise InputError(f"a region's {keyword} cannot be {amount!r}; give a number that is 0 or more")


class _Unnamed:
    """`region()` without a name, which takes it from the function that it decorates."""

    def __init__(self, keywords: dict[str, Any]) -> None:
        self._keywords = keywords

    def __call__(self, function: Callable[..., Any]) -> Any:
        return make_region(default_name(function), **self._keywords)(function)

    def __enter__(self) -> NoReturn:
        raise InputError('a `with` block needs a name, as in `with pyxphi.region("solve"):`')

    def __exit__(self, *exception: object) -> None:
        """Never reached, but `with` looks for it before it calls `__enter__`."""


def _region_from_any_arguments(
    name: Any = None,
    *,
    kind: str | None = None,
    flops: float | None = None,
    bytes: float | None = None,
) -> Any:
    if name is None or callable(name) or isinstance(name, classmethod):
        unnamed = _Unnamed({"kind": kind, "flops": flops, "bytes": bytes})
        return unnamed if name is None else unnamed(name)
    made = make_region(name, kind, False, flops, bytes)
    if flops is None and bytes is None:
        known = (
            _recorder.regions_by_kind.setdefault(kind, {}) if kind else _recorder.regions_by_name
        )
        if len(known) >= _MOST_REMEMBERED_NAMES:
            known.clear()
        known[made.name] = made
    return made


_region_from_any_arguments.__qualname__ = "region"  # as Python's own argument errors name it
_recorder.set_region_factory(_region_from_any_arguments)
