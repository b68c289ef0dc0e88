"""JSON that every parser accepts."""

import contextlib
import json
import math
from typing import Any

_encode = json.JSONEncoder(allow_nan=False).encode
_NUMBER_TYPES = {int, float, type(None)}


def json_text(value: Any, margin: str = "\n") -> str:
    """Indented, without numpy's types, and with null for what is not a finite number.

    A list of numbers takes one line: json's own indenting is slow on the long ones of a large run.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else "null"
    inner = margin + "  "
    if isinstance(value, dict) and value:
        items = (f"{_encode(str(key))}: {json_text(item, inner)}" for key, item in value.items())
        return f"{{{inner}{f',{inner}'.join(items)}{margin}}}"
    if isinstance(value, list | tuple):
        if set(map(type, value)) <= _NUMBER_TYPES:
            with contextlib.suppress(ValueError):  # one of them is not finite
                return _encode(value)
        return f"[{inner}{f',{inner}'.join(json_text(item, inner) for item in value)}{margin}]"
    return _encode(value)
