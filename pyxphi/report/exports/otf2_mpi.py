"""What OTF2 asks about MPI beyond the slices: collectives' sizes and communicators' names."""

from pyxphi.analysis.logs import RunLogs
from pyxphi.log.tables.mpi import MPI_COMMUNICATORS
from pyxphi.report.exports.sorting import Slice, Trace

_OPERATIONS_BY_ROLE = {
    "BARRIER": "Barrier",
    "COLL_ONE2ALL": "Bcast Scatter Scatterv",
    "COLL_ALL2ONE": "Reduce Gather Gatherv",
    "COLL_ALL2ALL": "Allreduce Allgather Allgatherv Alltoall Alltoallv Alltoallw Reduce_scatter "
    "Reduce_scatter_block",
    "COLL_OTHER": "Scan Exscan",
}
# By function: the names of its region's role and of its operation.
COLLECTIVES = {
    f"MPI_{name}{form}": (role, name.upper())
    for role, names in _OPERATIONS_BY_ROLE.items()
    for name in names.split()
    for form in ("", "_c")
}
_WORLD_LINEAGE, _UNSEEN_LINEAGE = 1, 3
_FIRST_IMPORTED_KEY = 1  # an imported trace numbers its communicators in order


def buffer_sizes(
    call: Slice, rank: int, trace: Trace, is_imported: bool
) -> tuple[int | None, int | None]:
    """The bytes that a rank sent and received in a collective, or None where the logs cannot tell.

    A log holds the size of the send buffer, or of the receive buffer where a rank only receives.
    """
    role, operation = COLLECTIVES[trace.labels[call.label].name]
    members, own, is_root = trace.communicators[call.communicator], call.bytes, call.root == rank
    is_inter = len(members.remote_ranks) > 0
    if role == "COLL_ONE2ALL" and not is_root:
        return 0, own
    if role == "COLL_ALL2ONE" and not is_root:
        return own, 0
    if is_inter and is_root:  # it logs no size
        return (None, 0) if role == "COLL_ONE2ALL" else (0, None)
    if operation in ("BARRIER", "BCAST") or (operation == "EXSCAN" and rank == members.ranks[0]):
        return own, 0
    if operation in ("REDUCE", "ALLREDUCE", "SCAN", "EXSCAN"):
        return own, own
    # The two sides of an intercommunicator have counts of their own, and tracers differ in theirs.
    return own, None if is_inter or is_imported else _received_blocks(operation, call, trace)


def _received_blocks(operation: str, call: Slice, trace: Trace) -> int | None:
    own, size = call.bytes, len(trace.communicators[call.communicator].ranks)
    if operation == "ALLTOALL" or size == 1:
        return own
    if operation in ("GATHER", "ALLGATHER"):
        return own * size
    if operation in ("SCATTER", "REDUCE_SCATTER_BLOCK"):
        return own // size
    if operation in ("GATHERV", "ALLGATHERV"):
        return trace.bytes_of_all_ranks(call)
    if operation == "SCATTERV" and (total := trace.bytes_of_all_ranks(call)) is not None:
        return own - (total - own)  # the root keeps what no other rank received
    return None


def communicator_names(logs: RunLogs, trace: Trace) -> dict[int, str]:
    """The predefined communicators by their number in the catalogue.

    A duplicate has the same members, so only the key tells them apart.
    """
    keys: dict[int, None] = {}  # in the catalogue's order
    for rank in logs.ranks:
        if rank.log.has(MPI_COMMUNICATORS.name):
            listed = rank.log.read(MPI_COMMUNICATORS.name)[["communicator", "key"]].tolist()
            keys |= dict.fromkeys(key for _, key in sorted(listed))
    names = {_key(_UNSEEN_LINEAGE, range(n, n + 1)): "MPI_COMM_SELF" for n in range(logs.size)}
    names[_key(_WORLD_LINEAGE, range(logs.size))] = "MPI_COMM_WORLD"
    for key, members in zip(keys, trace.communicators[1:], strict=False):
        if key == _FIRST_IMPORTED_KEY and members.ranks.tolist() == list(range(logs.size)):
            names[key] = "MPI_COMM_WORLD"
    return {number: names[key] for number, key in enumerate(keys, start=1) if key in names}


def _key(lineage: int, ranks: range) -> int:
    """The key that cython/shims/pmpi/communicators.c gives a communicator without a parent."""
    return _combine(_combine(lineage, 2 * sum(_combine(0, rank) for rank in ranks)), 1)


def _combine(first: int, second: int) -> int:
    return _scramble(_scramble(first + 0x9E3779B97F4A7C15) ^ second)


def _scramble(bits: int) -> int:
    """The finaliser of SplitMix64."""
    bits %= 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits
