"""The tables that hold MPI calls and parallel regions."""

from collections.abc import Mapping
from enum import IntEnum

from pyxphi.log.schema import Column, Table

MPI_GROUP = "mpi"
OPENMP_GROUP = "openmp"


class Action(IntEnum):
    """What a row of /mpi/calls did."""

    NOTHING = 0  # needs no other rank
    SEND = 1
    RECEIVE = 2
    START_SEND = 3
    START_RECEIVE = 4
    END_SEND = 5
    END_RECEIVE = 6
    CANCELLED = 7
    PROBE = 8
    CLAIM = 9  # a matched probe; the receive that follows has the same `request`
    COLLECTIVE = 10
    START_COLLECTIVE = 11
    END_COLLECTIVE = 12
    POLL = 13  # tests or probes that found nothing; `request` is how many
    FIXED = 14  # takes as long on any network, as file access does
    UNKNOWN = 15  # may have waited for a rank that the trace does not name
    STARTUP = 16
    SETUP = 17  # MPI_Finalize, and the start and end of a session
    OWN = 18  # pyxphi's own messages, or another PMPI tool's
    FAILED = 19


class Pcontrol(IntEnum):
    """The conventions by which MPI_Pcontrol marks regions."""

    OFF = 0
    IPM = 1
    INTEL = 2


ANY_TAG = -1
NO_PEER = -1
ANY_PEER = -2
OUTSIDE_PEER = -3  # a process that is not in MPI_COMM_WORLD
UNKNOWN_SIZE = -1  # the `bytes` of a receive whose status MPI left unset
OWN_FUNCTION = "pyxphi"
_WORLD_LINEAGE, _UNSEEN_LINEAGE = 1, 3
_FIRST_IMPORTED_KEY = 1  # an imported trace numbers its communicators in order

MPI_CALLS = Table(
    "mpi/calls",
    (
        Column("start_ns", "i8", "ns", from_ticks=True),
        Column("end_ns", "i8", "ns", from_ticks=True),
        Column("bytes", "i8", "B"),
        Column("peer", "i4"),
        Column("tag", "i4"),
        Column("communicator", "u4"),
        Column("request", "u4"),
        Column("function", "u2"),
        Column("thread", "u2"),
        Column("action", "u1"),
        Column("continues", "u1"),
    ),
    "One row per MPI call, and one more, marked `continues`, for each further message or request "
    "of that call; `function` and `action` index the attributes `functions` and `actions` of /mpi",
)

MPI_COMMUNICATORS = Table(
    "mpi/communicators",
    (
        Column("key", "u8"),
        Column("communicator", "u4"),
        Column("first_rank", "i4"),
        Column("stride", "i4"),
        Column("count", "i4"),
        Column("is_remote", "u1"),
    ),
    "A communicator's members in order, as runs of world ranks; `key` is the same on all of them",
)

MPI_THREADS = Table(
    "mpi/threads",
    (Column("thread", "u4"), Column("system_id", "u4")),
    "The threads that /mpi/calls names; thread 0 started the recording",
)

MPI_OPEN_CALLS = Table(
    "mpi/open_calls",
    (
        Column("start_ns", "i8", "ns", from_ticks=True),
        Column("function", "u2"),
        Column("thread", "u2"),
    ),
    "Calls that were seen under way; one that /mpi/calls lacks has never ended",
)

MPI_PAUSES = Table(
    "mpi/pauses",
    (
        Column("start_ns", "i8", "ns", from_ticks=True),
        Column("end_ns", "i8", "ns", from_ticks=True),
        Column("calls", "i8"),
        Column("share_in_calls", "f8"),
    ),
    "Pauses of the recording during which MPI was called, and the share of each that it took",
)

PARALLEL_REGIONS = Table(
    "parallel_regions",
    (
        Column("end_ns", "i8", "ns", from_ticks=True),
        Column("elapsed_ns", "i8", "ns"),
        Column("useful_ns", "i8", "ns"),
        Column("member", "u2"),
        Column("members", "u2"),
    ),
    "One row per thread of a parallel region; member 0 is the thread that opened the region",
)

OPENMP_REGIONS = Table(
    "openmp/regions",
    (
        Column("end_ns", "i8", "ns"),
        Column("span_ns", "i8", "ns"),
        Column("elapsed_ns", "i8", "ns"),
        Column("longest_ns", "i8", "ns"),
        Column("useful_ns", "i8", "ns"),
        Column("locked_ns", "i8", "ns"),
        Column("member", "u2"),
        Column("members", "u2"),
    ),
    "One row per thread, for the traced parallel regions within `span_ns` before `end_ns`; "
    "`longest_ns` adds up each region's busiest thread, and `locked_ns` is waiting for a lock",
)


def tracing_problem(attributes: Mapping[str, object]) -> tuple[str, str] | None:
    """Returns the reason and the remedy that /mpi stores in one attribute, as "reason; remedy"."""
    reason, _, remedy = str(attributes.get("unavailable") or "").partition("; ")
    return (reason, remedy) if reason else None


def predefined_name(key: int, ranks: list[int], world_size: int) -> str | None:
    """Names MPI_COMM_WORLD and MPI_COMM_SELF. Only its key tells one from a duplicate."""
    if len(ranks) == world_size and ranks == list(range(world_size)):
        keys = _FIRST_IMPORTED_KEY, _key(_WORLD_LINEAGE, ranks)
        if key in keys:
            return "MPI_COMM_WORLD"
    return "MPI_COMM_SELF" if len(ranks) == 1 and key == _key(_UNSEEN_LINEAGE, ranks) else None


def _key(lineage: int, ranks: list[int]) -> int:
    """Returns the key that cython/tools/pmpi/communicators.c gives one without a parent."""
    return _combine(_combine(lineage, 2 * sum(_combine(0, rank) for rank in ranks)), 1)


def _combine(first: int, second: int) -> int:
    return _scramble(_scramble(first + 0x9E3779B97F4A7C15) ^ second)


def _scramble(bits: int) -> int:
    """Applies the finaliser of SplitMix64."""
    bits %= 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits
