"""What a rank has really got from its node. Amounts are the kernel's running totals."""

from pyxphi.log.schema import Column, Table

AFFINITY_NOTES = "resources/affinities"  # {key, mask}: a set of CPUs, in hexadecimal digits
THREAD_NAME_NOTES = "resources/thread_names"  # {name}: of the program's threads, without digits
GPU_PROCESS_NOTES = "resources/gpu_processes"  # {device, process_id, memory_bytes, is_comparable}

UNKNOWN_AMOUNT = -1

TOTALS = Table(
    "resources/totals",
    (
        Column("time_ns", "i8", "ns"),
        Column("cpu_ns", "i8", "ns"),
        Column("read_bytes", "i8", "B"),
        Column("written_bytes", "i8", "B"),
        Column("peak_rss_bytes", "i8", "B"),
        Column("node_busy_ns", "i8", "ns"),
        Column("node_stolen_ns", "i8", "ns"),
    ),
    "One row per reading: all of the rank's processes with pyxphi's own threads, and its node",
)

THREADS = Table(
    "resources/threads",
    (
        Column("time_ns", "i8", "ns"),
        Column("cpu_ns", "i8", "ns"),
        Column("queued_ns", "i8", "ns"),
        Column("system_ns", "i8", "ns"),
        Column("read_bytes", "i8", "B"),
        Column("written_bytes", "i8", "B"),
        Column("thread_id", "u4"),
        Column("process_id", "u4"),
        Column("affinity", "u4"),
        Column("is_own", "u1"),
    ),
    "One row per reading and thread; bytes are known for pyxphi's own and for first threads",
)

FILE_WAITS = Table(
    "resources/file_waits",
    (Column("start_ns", "i8", "ns"), Column("end_ns", "i8", "ns")),
    "A probe at `end_ns` found the main thread waiting for a file; the last was at `start_ns`",
)
