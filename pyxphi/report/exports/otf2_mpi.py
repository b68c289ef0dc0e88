"""What OTF2 asks about MPI beyond the slices: each collective's role and sizes."""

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
