"""The table of a rank's further processes: its workers, its helpers, or the recorded command."""

from pyxphi.log.schema import Column, Table

PROBLEM_NOTES = "problems"  # {text}: what went wrong in the recording, and casts doubt on it

PROCESSES = Table(
    "processes",
    (
        Column("start_ns", "i8", "ns", from_ticks=True),
        Column("end_ns", "i8", "ns", from_ticks=True),
        Column("cpu_ns", "i8", "ns"),
        Column("process_id", "u4"),
        Column("parent_id", "u4"),
    ),
    "A process's CPU time from `start_ns` up to `end_ns`; the last row of each process counts",
)
