"""Attributes in HDF5: numbers and text as themselves, and everything else as JSON text."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

_JSON_NAMES = "json_attributes"


def storable_text(text: str) -> str:
    """HDF5 strings are UTF-8 without NUL; other characters are spelled as escapes."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def write_attributes(target: Any, attributes: Mapping[str, Any]) -> None:
    json_names = []
    for name, value in attributes.items():
        # HDF5 has no empty names, and one name is taken.
        stored_name = storable_text(name) + "_" * (name in ("", _JSON_NAMES))
        if _is_plain(value):
            target.attrs[stored_name] = value
        else:
            target.attrs[stored_name] = json.dumps(value, default=str)
            json_names.append(stored_name)
    if json_names:
        target.attrs[_JSON_NAMES] = json.dumps(json_names)


def decoded_attributes(stored: Mapping[str, Any]) -> dict[str, Any]:
    attributes = dict(stored)
    for name in json.loads(attributes.pop(_JSON_NAMES, "[]")):
        attributes[name] = json.loads(attributes[name])
    return attributes


def _is_plain(value: Any) -> bool:
    if isinstance(value, str):
        return value == storable_text(value)
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return isinstance(value, float | np.number)
