"""Reads a finished log."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py

from pyxphi.log.contents import (
    CallPaths,
    PathRow,
    RankLog,
    Rows,
    Thread,
    reading,
    refuse_newer_format,
)
from pyxphi.log.hdf5_attributes import read_attributes
from pyxphi.log.schema import Column, Table


class Hdf5Log(RankLog):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lengths: dict[str, int] = {}
        self._schemas: dict[str, Table] = {}
        self.schemas = self._schemas
        with self._opened() as file:
            root = read_attributes(file)
            if "format_version" not in root:
                raise ValueError("it is not a pyxphi log")
            refuse_newer_format(path, int(root["format_version"]))
            if "unfinished" in root:
                raise ValueError(f"its data is in {path.stem}.journal, which is missing")
            self._attributes = {"": root}
            file.visititems(self._add_if_table)

    @cached_property
    def paths(self) -> CallPaths:
        with self._opened() as file:
            return CallPaths(
                [
                    PathRow(parent, name.decode(), kind.decode(), bool(offload))
                    for parent, name, kind, offload in file["paths"][:].tolist()
                ]
            )

    @cached_property
    def threads(self) -> Sequence[Thread]:
        with self._opened() as file:
            return [
                Thread(name.decode(), system_id, bool(is_task))
                for name, system_id, is_task in file["threads"][:].tolist()
            ]

    def attrs(self, name: str = "/") -> Mapping[str, Any]:
        name = name.strip("/")
        if name not in self._attributes:
            with self._opened() as file:
                self._attributes[name] = read_attributes(file[name]) if name in file else {}
        return self._attributes[name]

    def notes(self, name: str) -> list[dict[str, Any]]:
        with self._opened() as file:
            dataset = file.get(f"notes/{name}")
            return [] if dataset is None else [json.loads(note) for note in dataset[:]]

    def length(self, name: str) -> int:
        return self._lengths.get(name, 0)

    def _read(self, name: str, start: int, stop: int) -> Rows:
        with self._opened() as file:
            rows: Rows = file[name][start:stop]
        return rows

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        # A finished log never changes, and parallel file systems often have no locks.
        with reading(self.path), _open_without_lock(self.path) as file:
            yield file

    def _add_if_table(self, name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or "time_columns" not in item.attrs:
            return
        attributes = self._attributes[name] = read_attributes(item)
        columns = tuple(
            Column(column, item.dtype[column].str[1:], unit, column in attributes["time_columns"])
            for column, unit in zip(item.dtype.names, attributes["column_units"], strict=True)
        )
        self._schemas[name] = Table(name, columns, attributes["description"])
        self._lengths[name] = len(item)


def _open_without_lock(path: Path) -> Any:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        # HDF5 refuses if the user has the same file open with its default locking.
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r")
