"""Reads a finished log.

A run may have thousands, so each is opened in HDF5 once, through h5py's quicker low-level calls.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5o, h5s, h5t

from pyxphi.log.contents import (
    CallPaths,
    PathRow,
    RankLog,
    Rows,
    Thread,
    reading,
    refuse_newer_format,
)
from pyxphi.log.hdf5_attributes import decoded_attributes
from pyxphi.log.hdf5_chunks import ChunkIndex, chunk_index
from pyxphi.log.schema import Column, Table

_NOTES = "notes/"
_TEXT = h5py.string_dtype()
_TEXT_IN_MEMORY = h5t.py_create(_TEXT)


class Hdf5Log(RankLog):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lengths: dict[str, int] = {}
        self._schemas: dict[str, Table] = {}
        self._chunks: dict[str, ChunkIndex | None] = {}
        self._notes: dict[str, list[dict[str, Any]]] = {}
        self.schemas = self._schemas
        with reading(path), _open_without_lock(path) as file:
            self._attributes = {"": _root_attributes(path, file)}
            names: list[bytes] = []
            h5o.visit(file.id, names.append)
            for name in names:
                self._add(name.decode(errors="replace"), h5o.open(file.id, name))
            self._paths = _call_paths(_all_rows(h5d.open(file.id, b"paths")))
            self._threads = [
                Thread(name.decode(), system_id, bool(is_task), *process_id)
                for name, system_id, is_task, *process_id in _all_rows(
                    h5d.open(file.id, b"threads")
                )
            ]

    @property
    def paths(self) -> CallPaths:
        return self._paths

    @property
    def threads(self) -> Sequence[Thread]:
        return self._threads

    def attrs(self, name: str = "/") -> Mapping[str, Any]:
        return self._attributes.get(name.strip("/"), {})

    def notes(self, name: str) -> list[dict[str, Any]]:
        return self._notes.get(name, [])

    def length(self, name: str) -> int:
        return self._lengths.get(name, 0)

    def _read(self, name: str, start: int, stop: int) -> Rows:
        with reading(self.path):
            if chunks := self._chunks[name]:
                return chunks.read(self.path, start, stop)
            with _open_without_lock(self.path) as file:
                return np.asarray(file[name][start:stop])

    def _add(self, name: str, item: Any) -> None:
        attributes = self._attributes[name] = _attributes_of(item)
        if not isinstance(item, h5d.DatasetID):
            return
        if name.startswith(_NOTES):
            self._notes[name.removeprefix(_NOTES)] = [json.loads(note) for note in _all_rows(item)]
        elif "time_columns" in attributes:
            (dtype, _), (length,) = _in_memory(item.get_type().encode()), item.shape
            units, times = (tuple(attributes[it]) for it in ("column_units", "time_columns"))
            self._schemas[name] = _schema(name, dtype, units, times, attributes["description"])
            self._lengths[name] = length
            self._chunks[name] = chunk_index(item, dtype, length) if length else None


def _open_without_lock(path: Path) -> Any:
    """A finished log never changes, and parallel file systems often have no locks."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        # HDF5 refuses if the user has the same file open with its default locking.
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r")


def _root_attributes(path: Path, file: Any) -> dict[str, Any]:
    root = _attributes_of(h5o.open(file.id, b"/"))
    if "format_version" not in root:
        raise ValueError("it is not a pyxphi log")
    refuse_newer_format(path, int(root["format_version"]))
    if "unfinished" in root:
        raise ValueError(f"its data is in {path.stem}.journal, which is missing")
    return root


def _attributes_of(item: Any) -> dict[str, Any]:
    names: list[bytes] = []
    h5a.iterate(item, names.append)
    # A dataset's `units` only spells out its `column_units` for people.
    if isinstance(item, h5d.DatasetID):
        names = [name for name in names if name != b"units"]
    return decoded_attributes(
        {name.decode(errors="replace"): _value_of(h5a.open(item, name)) for name in names}
    )


def _value_of(attribute: h5a.AttrID) -> Any:
    stored_type, shape = attribute.get_type(), attribute.shape
    if shape is None:
        return None
    if isinstance(stored_type, h5t.TypeStringID) and stored_type.is_variable_str():
        texts = np.empty(shape, _TEXT)
        attribute.read(texts, _TEXT_IN_MEMORY)
        decoded = [text.decode(errors="surrogateescape") for text in texts.flat]
        return decoded if shape else decoded[0]
    dtype, memory_type = _in_memory(stored_type.encode())
    value = np.empty(shape, dtype)
    attribute.read(value, memory_type)
    return value.tolist()


def _all_rows(dataset: h5d.DatasetID) -> list[Any]:
    dtype, memory_type = _in_memory(dataset.get_type().encode())
    rows = np.zeros(dataset.shape, dtype)
    if rows.size:
        dataset.read(h5s.ALL, h5s.ALL, rows, memory_type)
    return list(rows.tolist())


@functools.lru_cache(256)
def _in_memory(encoded_type: bytes) -> tuple[Any, h5t.TypeID]:
    """Translating a type takes longer than reading a value, and all files have the same few."""
    dtype = h5t.decode(encoded_type).dtype
    return dtype, h5t.py_create(dtype)


@functools.lru_cache(256)
def _schema(
    name: str, dtype: Any, units: tuple[str, ...], time_columns: tuple[str, ...], description: str
) -> Table:
    """Returns one object for all ranks' equal schemas, which saves much of pickling a log."""
    columns = tuple(
        Column(column, dtype[column].str[1:], unit, column in time_columns)
        for column, unit in zip(dtype.names, units, strict=True)
    )
    return Table(name, columns, description)


def _call_paths(rows: list[Any]) -> CallPaths:
    return CallPaths(
        [
            PathRow(parent, name.decode(), kind.decode(), bool(offload))
            for parent, name, kind, offload in rows
        ]
    )
