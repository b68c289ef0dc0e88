"""The tables that relate a rank's clock to rank 0's and to the cycle counter."""

from pyxphi.log.schema import Column, Table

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
