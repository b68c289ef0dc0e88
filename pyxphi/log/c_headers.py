"""Writes the tables' rows and constants as C headers, so that each layout is defined once.

setup.py runs this before it compiles anything, so it needs only the standard library.
"""

import json
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from types import ModuleType

from pyxphi.log.schema import Column, Table
from pyxphi.log.tables import clock, counters, mpi, offload, processes, regions, resources, samples

_MODULES = (clock, counters, mpi, offload, processes, regions, resources, samples)
_C_TYPES = {"i": "int{bits}_t", "u": "uint{bits}_t", "f4": "float", "f8": "double"}


def write_headers(folder: Path) -> list[Path]:
    """Writes `tables/<module>.h`. A file that would not change keeps its time."""
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    paths = []
    for module in _MODULES:
        path = folder / "tables" / f"{module.__name__.rpartition('.')[2]}.h"
        text = "\n".join(["#pragma once", "#include <stdint.h>", *_definitions(module), ""])
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        paths.append(path)
    return paths


def _definitions(module: ModuleType) -> Iterator[str]:
    for name, value in vars(module).items():
        if name.startswith("_") or value is IntEnum:
            continue
        if isinstance(value, Table):
            yield from _table(value)
        elif isinstance(value, type) and issubclass(value, IntEnum):
            members = (f"{name.upper()}_{each.name} = {each.value}" for each in value)
            yield f"enum {{ {', '.join(members)} }};"
        elif isinstance(value, int):
            yield f"enum {{ {name} = {value} }};"
        elif isinstance(value, str):
            yield f"#define {name} {json.dumps(value)}"
        elif isinstance(value, tuple) and all(isinstance(each, str) for each in value):
            yield f"#define {name} {{{json.dumps(value)[1:-1]}}}"


def _table(table: Table) -> Iterator[str]:
    name = table.name.replace("/", "_")
    fields = " ".join(map(_field, table.columns))
    yield f"typedef struct __attribute__((packed)) {{ {fields} }} {name}_row;"
    yield f'#define TABLE_{name.upper()} "{table.name}", "{table.layout}"'


def _field(column: Column) -> str:
    """A column of ticks goes by both names: it holds nanoseconds once it is read back."""
    c_type = _C_TYPES.get(column.type) or _C_TYPES[column.type[0]].format(bits=8 * column.size)
    if column.from_ticks:
        ticks = column.name.removesuffix("_ns") + "_ticks"
        return f"union __attribute__((packed)) {{ {c_type} {ticks}, {column.name}; }};"
    return f"{c_type} {column.name};"
