"""The area of the Mandelbrot set: mpirun -n 2 python mandelbrot.py blocks|cyclic"""

import sys

import numpy as np
from mpi4py import MPI

import pyxphi

ROWS, COLUMNS, ITERATIONS = 100, 4000, 1000
HEIGHT, LEFT, RIGHT = 1.2, -2.0, 0.5  # the upper half; the lower one is its mirror image


@pyxphi.region
def count_inside(height):
    points = np.linspace(LEFT, RIGHT, COLUMNS) + 1j * height
    z = points
    for _ in range(ITERATIONS):
        is_bounded = abs(z) <= 2
        points, z = points[is_bounded], z[is_bounded]
        z = z * z + points
    return len(points)


comm = MPI.COMM_WORLD
heights = (np.arange(ROWS) + 0.5) * HEIGHT / ROWS
shares = {
    "blocks": np.array_split(heights, comm.size)[comm.rank],
    "cyclic": heights[comm.rank :: comm.size],
}

with pyxphi.region("solve"):
    inside = sum(count_inside(height) for height in shares[sys.argv[1]])
    with pyxphi.region("sum", kind="reduce"):
        inside = comm.allreduce(inside)

if comm.rank == 0:
    print(f"area {2 * HEIGHT * (RIGHT - LEFT) * inside / (ROWS * COLUMNS):.3f}")
