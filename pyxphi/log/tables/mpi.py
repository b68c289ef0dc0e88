"""The tables that hold MPI calls and parallel regions."""

from enum import IntEnum

from pyxphi.log.schema import Column, Table

MPI_GROUP = "mpi"


class Action(IntEnum):
    """What a row of /mpi/calls did. cython/shims/pmpi/row.h has the same numbers."""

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
    OWN = 18  # pyxphi's own messages
    FAILED = 19


NO_PEER = -1
ANY_PEER = -2
OUTSIDE_PEER = -3  # a process that is not in MPI_COMM_WORLD
OWN_FUNCTION = "pyxphi"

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
