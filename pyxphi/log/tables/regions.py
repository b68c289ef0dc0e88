"""The tables of region instances, of the work that they declare, and of pauses."""

from pyxphi.log.schema import Column, Table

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

PAUSES = Table(
    "pauses",
    (Column("time_ns", "i8", "ns", from_ticks=True), Column("paused", "u1")),
    "When the program paused (1) and resumed (0) the recording of regions",
)
