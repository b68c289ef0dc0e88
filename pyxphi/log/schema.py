"""How a table of the log is declared, and the tables that every log has."""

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
            offset += int(column.type[1])
        return offsets

    @property
    def time_columns(self) -> list[str]:
        """The columns that hold moments on the rank's own clock, which analysis aligns."""
        return [
            column.name
            for column in self.columns
            if column.from_ticks or column.name in ("time_ns", "start_ns", "end_ns")
        ]


KINDS = ("compute", "halo", "reduce", "transfer", "io")

# Bits of an event's `flags`.
EVENT_CONTINUES = 1  # a further piece of a call that an earlier row began
EVENT_OPEN = 2  # had not ended when the log did; `end_ns` is the log's last known moment

NO_PATH = 0  # the parent of top-level regions; row 0 of /paths stands for it

EVENTS = Table(
    "events",
    (
        Column("start_ns", "i8", "ns", from_ticks=True),
        Column("end_ns", "i8", "ns", from_ticks=True),
        Column("path", "u4"),
        Column("thread", "u2"),
        Column("flags", "u2"),
    ),
    "One row per region instance, in the order of ending; `path` indexes /paths",
)

WORK = Table(
    "work",
    (
        Column("start_ns", "i8", "ns", from_ticks=True),
        Column("end_ns", "i8", "ns", from_ticks=True),
        Column("flops", "f8", "FLOP"),
        Column("bytes", "f8", "B"),
        Column("path", "u4"),
        Column("thread", "u4"),
    ),
    "Work that a region instance declared; NaN where it declared none",
)

CLOCK_OFFSETS = Table(
    "clock/offsets",
    (
        Column("time_ns", "i8", "ns"),
        Column("offset_ns", "i8", "ns"),
        Column("error_ns", "i8", "ns"),
    ),
    "At `time_ns` on this clock, rank 0's clock read `time_ns + offset_ns`, within `error_ns`",
)

CLOCK_CALIBRATION = Table(
    "clock/calibration",
    (Column("ticks", "i8", "tick"), Column("monotonic_ns", "i8", "ns")),
    "The cycle counter beside CLOCK_MONOTONIC; all other tables are converted already",
)

PAUSES = Table(
    "pauses",
    (Column("time_ns", "i8", "ns", from_ticks=True), Column("paused", "u1")),
    "When the program paused (1) and resumed (0) the recording of regions",
)
