"""A solver whose ranks disagree about when to stop: rank 2 leaves the loop one step early."""

import time

from mpi4py import MPI

import pyxphi

world = MPI.COMM_WORLD
for _ in range(9 if world.rank == 2 else 10):
    with pyxphi.region("relax"):
        time.sleep(0.05)
    with pyxphi.region("residual", kind="reduce"):
        world.Barrier()
with pyxphi.region("output", kind="io"):
    if world.rank == 0:
        world.send("write your part", dest=2)
    elif world.rank == 2:
        world.recv(source=0)
