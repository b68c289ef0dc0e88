"""A 1-D heat equation with regions: mpirun -n 2 pyxphi record -o runs/heat heat.py"""

import numpy as np
from mpi4py import MPI

import pyxphi

CELLS, STEPS = 200_000, 200
comm = MPI.COMM_WORLD
left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size


@pyxphi.region(kind="halo")
def exchange(u):
    comm.Sendrecv(u[1:2], left, recvbuf=u[-1:], source=right)
    comm.Sendrecv(u[-2:-1], right, recvbuf=u[:1], source=left)


@pyxphi.region(flops=5 * CELLS, bytes=16 * CELLS)
def diffuse(u):
    u[1:-1] += 0.25 * (u[:-2] - 2 * u[1:-1] + u[2:])


u = np.random.default_rng(comm.rank).random(CELLS + 2)
pyxphi.metadata(cells=CELLS, steps=STEPS)
with pyxphi.region("loop"):
    for _ in range(STEPS):
        exchange(u)
        diffuse(u)
    with pyxphi.region("total", kind="reduce"):
        heat = comm.allreduce(u[1:-1].sum())
if comm.rank == 0:
    print(f"mean temperature {heat / CELLS / comm.size:.3f}")
