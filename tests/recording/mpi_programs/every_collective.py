"""Three ranks use each collective, and print the bytes that each call should be recorded with."""

import contextlib
import json
import os
import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.rank
ring = world.Create_cart([3], periods=[True])
mine, counts = rank + 1, [1, 2, 3]


def doubles(count):
    return array("d", [1] * count)


def uniform(count, blocks):
    return [doubles(count * blocks), [count] * blocks]


def typed(count):
    return [doubles(3 * count), [count] * 3, [8 * count * n for n in range(3)], [MPI.DOUBLE] * 3]


is_root = rank == 0
CALLS = [
    (world, "Bcast", [doubles(2)], 2),
    (world, "Reduce", [MPI.IN_PLACE if is_root else doubles(3), doubles(3)], 3),
    (world, "Allreduce", [doubles(4), doubles(4)], 4),
    (world, "Scan", [doubles(5), doubles(5)], 5),
    (world, "Exscan", [doubles(5), doubles(5)], 5),
    (world, "Reduce_scatter", [doubles(6), doubles(mine), counts], 6),
    (world, "Reduce_scatter_block", [doubles(6), doubles(2)], 6),
    (world, "Gather", [MPI.IN_PLACE, doubles(6)] if is_root else [doubles(2), None], 2),
    (world, "Gatherv", [doubles(mine), [doubles(6), counts] if is_root else None], mine),
    (world, "Allgather", [doubles(2), doubles(6)], 2),
    (world, "Allgatherv", [MPI.IN_PLACE, [doubles(6), counts]], mine),
    (world, "Scatter", [doubles(6) if is_root else None, doubles(2)], 6 if is_root else 2),
    (world, "Scatterv", [[doubles(6), counts], doubles(mine)], 6 if is_root else mine),
    (world, "Alltoall", [doubles(9), doubles(9)], 9),
    (world, "Alltoallv", [[doubles(6), counts], uniform(mine, 3)], 6),
    (world, "Alltoallw", [typed(2), typed(2)], 6),
    (ring, "Neighbor_allgather", [doubles(2), doubles(4)], 2),
    (ring, "Neighbor_alltoall", [doubles(6), doubles(6)], 6),
    (ring, "Neighbor_alltoallv", [uniform(4, 2), uniform(4, 2)], 8),
]

expected = []
for comm, name, arguments, count in CALLS:
    getattr(comm, name)(*arguments)
    getattr(comm, f"I{name.lower()}")(*arguments).Wait()
    expected += [[f"MPI_{name}", 8 * count], [f"MPI_I{name.lower()}", 8 * count]]
with contextlib.suppress(NotImplementedError):  # Open MPI 4 lacks it
    buffers = doubles(7), doubles(7)
    request = world.Allreduce_init(*buffers)
    request.Start()
    request.Wait()
    request.Free()
    expected.append(["MPI_Start", 56])

window = MPI.Win.Allocate(80, comm=world)
window.Fence()
window.Put(word := doubles(1), (rank + 1) % 3)
window.Fence()
window.Free()
file = MPI.File.Open(world, sys.argv[1], MPI.MODE_CREATE | MPI.MODE_WRONLY)
file.Write_at_all(8 * rank, word)
file.Close()
os.write(1, f"{json.dumps([rank, expected])}\n".encode())
