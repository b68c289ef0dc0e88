"""The one encoder of results: it turns them into plain data, and that into JSON."""

import contextlib
import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from typing import Any

from pyxphi.analysis.figure import Quality, Unavailable, Value

_encode = json.JSONEncoder(allow_nan=False).encode
_NUMBER_TYPES = {int, float, type(None)}
_SCALAR_TYPES = {*_NUMBER_TYPES, str, bool}


@functools.singledispatch
def shape(result: Any) -> Any:
    """Returns what stands for a result in JSON: a dataclass's fields, or an array's items.

    A result whose keys are not just its fields registers a function of its own here.
    """
    if dataclasses.is_dataclass(result):
        return fields_of(result)
    return result.tolist() if hasattr(result, "tolist") else result


shape.register(Value, lambda figure: figure.value)
shape.register(Unavailable, lambda _: None)


def fields_of(result: Any, without: tuple[str, ...] = ()) -> dict[str, Any]:
    return {
        name: getattr(result, name) for name in result.__dataclass_fields__ if name not in without
    }


def reason_of(result: object) -> dict[str, str | None]:
    """Returns `reason` and `remedy`, which are None unless the result is unavailable."""
    why = result if isinstance(result, Unavailable) else None
    return {key: getattr(why, key, None) for key in ("reason", "remedy")}


def reasons_in(results: Mapping[str, object]) -> dict[str, Any]:
    """Returns the `unavailable` of a JSON object: why each of these is null."""
    return {name: reason_of(it) for name, it in results.items() if isinstance(it, Unavailable)}


def names_with(quality: Quality, results: Mapping[str, object]) -> list[str]:
    return [name for name, it in results.items() if isinstance(it, Value) and it.quality & quality]


def plain(result: Any) -> Any:
    """Returns a result as dictionaries, lists, numbers and strings."""
    if type(result) in _SCALAR_TYPES:
        return result
    if isinstance(result, Mapping):
        return {key: plain(item) for key, item in result.items()}
    if isinstance(result, list | tuple):
        return list(result) if set(map(type, result)) <= _SCALAR_TYPES else [*map(plain, result)]
    shaped = shape(result)
    return result if shaped is result else plain(shaped)


def json_text(result: Any) -> str:
    """Returns indented JSON that every parser accepts: what is not a finite number is null."""
    return _indented(plain(result), "\n")


def _indented(value: Any, margin: str) -> str:
    """A list of numbers takes one line, since json's own indenting is slow on long ones."""
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else "null"
    inner = margin + "  "
    if isinstance(value, dict) and value:
        items = (f"{_encode(str(key))}: {_indented(item, inner)}" for key, item in value.items())
        return f"{{{inner}{f',{inner}'.join(items)}{margin}}}"
    if isinstance(value, list):
        if set(map(type, value)) <= _NUMBER_TYPES:
            with contextlib.suppress(ValueError):  # one of them is not finite
                return _encode(value)
        return f"[{inner}{f',{inner}'.join(_indented(item, inner) for item in value)}{margin}]"
    return _encode(value)
