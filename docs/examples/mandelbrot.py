"""The area of the Mandelbrot set: mpirun -n 2 python mandelbrot.py blocks|cyclic"""

import sys

from mpi4py import MPI

import pyxphi

ROWS, COLUMNS, ITERATIONS = 100, 1000, 1000
HEIGHT, LEFT, RIGHT = 1.3, -2.0, 0.5  # the upper half; the lower one is its mirror image


def is_inside(point):
    z = point
    for _ in range(ITERATIONS):
        z = z * z + point
        if abs(z) > 2:
            return False
    return True


@pyxphi.region
def count_inside(row):
    height = (row + 0.5) * HEIGHT / ROWS
    widths = (LEFT + (RIGHT - LEFT) * column / COLUMNS for column in range(COLUMNS))
    return sum(is_inside(complex(width, height)) for width in widths)


rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
own_rows = {
    "blocks": range(rank * ROWS // size, (rank + 1) * ROWS // size),
    "cyclic": range(rank, ROWS, size),
}

with pyxphi.region("solve"):
    inside = sum(map(count_inside, own_rows[sys.argv[1]]))
    with pyxphi.region("sum", kind="reduce"):
        inside = MPI.COMM_WORLD.allreduce(inside)

if rank == 0:
    print(f"area {2 * HEIGHT * (RIGHT - LEFT) * inside / (ROWS * COLUMNS):.3f}")
