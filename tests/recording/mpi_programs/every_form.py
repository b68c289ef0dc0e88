"""Three ranks use each form of point-to-point call. A message of tag t has 8t bytes."""

import contextlib
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.rank
right, left = (rank + 1) % 3, (rank - 1) % 3


def payload(tag):
    return array("d", [rank] * tag)


def room():
    return array("d", [0] * 100)


def blocking():
    MPI.Attach_buffer(bytearray(10000))
    for tag, send in enumerate((world.Send, world.Bsend, world.Ssend, world.Rsend), start=1):
        request = world.Irecv(room(), left, tag)
        world.Barrier()
        send(payload(tag), right, tag)
        request.Wait()
    status = MPI.Status()
    world.Sendrecv(payload(5), right, 5, room(), MPI.ANY_SOURCE, MPI.ANY_TAG, status)
    assert (status.source, status.tag) == (left, 5)
    world.Barrier()
    world.Sendrecv_replace(payload(6), right, 6, left, 6)
    world.Sendrecv(payload(1), MPI.PROC_NULL, 1, room(), MPI.PROC_NULL)
    MPI.Request.Waitall(
        [world.Isend(payload(1), MPI.PROC_NULL), world.Irecv(room(), MPI.PROC_NULL)]
    )


def completions():
    request = MPI.Request
    finishers = (request.Waitall, request.Waitany, request.Waitsome)
    finishers += (request.Testall, request.Testany, request.Testsome)
    for tag, finish in enumerate(finishers, start=7):
        requests = [MPI.Request(), world.Irecv(room(), MPI.ANY_SOURCE, tag)]
        requests.append(world.Isend(payload(tag), right, tag))
        while any(requests):
            finish(requests)
    many = [world.Irecv(room(), left, 13) for _ in range(40)]
    many += [world.Isend(payload(13), right, 13) for _ in range(40)]
    request.Waitall(many)


def persistent():
    requests = [world.Recv_init(room(), left, 14), world.Send_init(payload(14), right, 14)]
    MPI.Prequest.Startall(requests)
    MPI.Request.Waitall(requests)
    for request in requests:
        request.Start()
    for request in requests * 2:  # waiting for an inactive request completes nothing
        request.Wait()
    for request in requests:
        request.Free()


def cancelled():
    request, status = world.Irecv(room(), left, 15), MPI.Status()
    request.Cancel()
    request.Wait(status)
    assert status.Is_cancelled()
    world.Barrier()
    world.Sendrecv(payload(15), right, 15, room(), left, 15)


def probes():
    sends = [world.Isend(payload(tag), right, tag) for tag in (16, 17, 18)]
    world.Probe(MPI.ANY_SOURCE, 16)
    world.Recv(room(), left, 16)
    world.Mprobe(left, 17).Recv(room())
    while not (message := world.Improbe(MPI.ANY_SOURCE, 18)):
        pass
    message.Irecv(room()).Wait()
    MPI.Request.Waitall(sends)


def other_communicators():
    backwards = world.Split(0, -rank)
    backwards.Sendrecv(payload(19), 2 - right, 19, room(), MPI.ANY_SOURCE, 19)
    backwards.Free()
    twin, making = world.Idup()
    making.Wait()
    ring = twin.Create_cart([3], periods=[True])
    # One tag on two communicators, received in the opposite order.
    sends = [comm.Isend(payload(20), right, 20) for comm in (twin, ring)]
    for comm in (ring, twin):
        comm.Recv(room(), left, 20)
    MPI.Request.Waitall(sends)
    side = world.Split(int(rank > 0))
    bridge = side.Create_intercomm(0, world, 0 if rank else 1, tag=99)
    if rank == 0:
        bridge.Send(payload(21), 1, 21)
    elif rank == 2:
        bridge.Recv(room(), MPI.ANY_SOURCE, 21)
    bridge.Bcast(payload(1), root=0 if rank else MPI.ROOT)
    bridge.Merge().Barrier()


def derived_type():
    strided = MPI.DOUBLE.Create_vector(11, 2, 4).Commit()
    world.Sendrecv([room(), 1, strided], right, 22, room(), left, 22)
    with contextlib.suppress(NotImplementedError):  # Open MPI 4 lacks it
        world.Isendrecv(payload(23), right, 23, room(), left, 23).Wait()


for step in (
    blocking,
    completions,
    persistent,
    cancelled,
    probes,
    other_communicators,
    derived_type,
):
    step()
    world.Barrier()
assert world.sendrecv("pickled", right, 1000, source=left) == "pickled"
assert world.allreduce(1) == 3
