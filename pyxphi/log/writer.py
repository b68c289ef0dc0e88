"""Writes a rank's HDF5 log. The file appears whole or not at all."""

import contextlib
import errno
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pyxphi.log.contents import Description, Rows
from pyxphi.log.folder import partial_path
from pyxphi.log.hdf5_attributes import storable_text, write_attributes
from pyxphi.log.schema import FORMAT_VERSION, Table
from pyxphi.log.tables.regions import EVENTS

_TEXT = h5py.string_dtype()
_PATH_FIELDS = [("parent", "<u4"), ("name", _TEXT), ("kind", _TEXT), ("offload", "u1")]
_THREAD_FIELDS = [("name", _TEXT), ("system_id", "<i8"), ("is_task", "u1"), ("process_id", "<i8")]
_CHUNK_ROWS = 1 << 15


def write_log(path: Path, description: Description, tables: Mapping[Table, Rows]) -> None:
    """Write a log whose tables are in memory."""
    with log_writer(path, description) as writer:
        for table, rows in tables.items():
            writer.add_table(table, len(rows), batches=[rows])


@contextlib.contextmanager
def log_writer(path: Path, description: Description) -> Iterator["LogWriter"]:
    partial = partial_path(path)
    try:
        with _ForgivingFile(partial, "w+") as stream:
            # The 1.8 format has checksums on its metadata, and every h5dump in use reads it.
            with h5py.File(stream, "w", libver=("v108", "v108"), rdcc_nbytes=0) as file:
                writer = LogWriter(file)
                yield writer
                writer.describe(description)
            if stream.error is not None:
                raise stream.error
            stream.make_durable()  # the journal is deleted next
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class LogWriter:
    def __init__(self, file: Any) -> None:
        self._file = file

    def add_table(
        self,
        table: Table,
        length: int,
        *,
        batches: Iterable[Rows],
        compressed_chunks: Iterable[bytes] = (),
        chunk_rows: int = _CHUNK_ROWS,
    ) -> None:
        """The rows are those of `compressed_chunks`, copied as they are, and then `batches`."""
        storage = {"chunks": (min(chunk_rows, length),), "shuffle": True, "compression": 1}
        dataset = self._file.create_dataset(
            table.name, (length,), table.fields, **(storage if length else {})
        )
        row = 0
        for chunk in compressed_chunks:
            dataset.id.write_direct_chunk((row,), chunk)
            row += chunk_rows
        for batch in batches:
            dataset[row : row + len(batch)] = batch.astype(table.fields, copy=False)
            row += len(batch)
        dataset.attrs["description"] = table.description
        dataset.attrs["units"] = ", ".join(
            f"{column.name}: {column.unit or 'none'}" for column in table.columns
        )
        dataset.attrs["column_units"] = np.array([column.unit for column in table.columns], _TEXT)
        dataset.attrs["time_columns"] = np.array(table.time_columns, _TEXT)

    def describe(self, description: Description) -> None:
        if EVENTS.name not in self._file:
            self.add_table(EVENTS, 0, batches=[])
        self._file.require_group("power")
        paths = [row._replace(name=storable_text(row.name)) for row in description.paths]
        threads = [row._replace(name=storable_text(row.name)) for row in description.threads]
        self._add_text("paths", np.array(paths, _PATH_FIELDS))
        self._add_text("threads", np.array(threads, _THREAD_FIELDS))
        for name, notes in description.notes.items():
            self._add_text(f"notes/{name}", np.array([json.dumps(note) for note in notes], _TEXT))
        self._file.attrs["format_version"] = FORMAT_VERSION
        for name, attributes in description.attributes.items():
            target = self._file.get(name or "/")
            write_attributes(
                self._file.create_group(name) if target is None else target, attributes
            )

    def _add_text(self, name: str, rows: Rows) -> None:
        self._file.create_dataset(name, data=rows).attrs["units"] = "none"


class _ForgivingFile(io.FileIO):
    """Keeps write errors from HDF5, which can crash the process while it cleans up after one."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        unwritten = memoryview(data).cast("B")
        size = len(unwritten)
        try:
            while unwritten and self.error is None:
                unwritten = unwritten[super().write(unwritten) :]
        except OSError as error:
            self.error = error
        return size

    def make_durable(self) -> None:
        try:
            os.fsync(self.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):  # it has no fsync
                raise

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0
