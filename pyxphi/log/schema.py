"""How a table of the log is declared. The tables themselves are in `tables/`."""

import struct
from dataclasses import dataclass
from typing import Any, Literal

FORMAT_VERSION = 1

ColumnType = Literal["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]
_STRUCT_CODES = {
    "i1": "b", "i2": "h", "i4": "i", "i8": "q",
    "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
    "f4": "f", "f8": "d",
}  # fmt: skip


@dataclass(frozen=True)
class Column:
    """`unit` is empty for ids and flags.

    A `from_ticks` column is an "i8" that is appended as raw ticks of the recorder's clock and is
    read back as nanoseconds of CLOCK_MONOTONIC.
    """

    name: str
    type: ColumnType
    unit: str = ""
    from_ticks: bool = False

    @property
    def size(self) -> int:
        return int(self.type[1])


@dataclass(frozen=True)
class Table:
    """An append-only dataset. A row is its columns in order, little-endian, with no padding."""

    name: str
    columns: tuple[Column, ...]
    description: str = ""

    @property
    def row_struct(self) -> struct.Struct:
        return struct.Struct("<" + "".join(_STRUCT_CODES[column.type] for column in self.columns))

    @property
    def layout(self) -> str:
        """Spells out a row. Native code checks its own against this before it appends."""
        return " ".join(f"{column.name}:{column.type}" for column in self.columns)

    @property
    def fields(self) -> list[tuple[str, Any]]:
        """The argument for `numpy.dtype`."""
        return [(column.name, f"<{column.type}") for column in self.columns]

    @property
    def tick_offsets(self) -> list[int]:
        """Where the `from_ticks` columns start within a row, in bytes."""
        offsets, offset = [], 0
        for column in self.columns:
            if column.from_ticks:
                offsets.append(offset)
            offset += column.size
        return offsets

    @property
    def time_columns(self) -> list[str]:
        """The columns that hold moments on the rank's own clock, which analysis aligns."""
        return [
            column.name
            for column in self.columns
            if column.from_ticks or column.name in ("time_ns", "start_ns", "end_ns")
        ]
