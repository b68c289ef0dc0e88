"""The heat equation on a plate, split by rows over MPI ranks, each of which steps on OpenCL.

mpirun -n 2 pyxphi record -o runs/stencil docs/examples/stencil_opencl.py --size 1024
pyxphi report runs/stencil
"""

import argparse
import sys

import numpy as np
import pyopencl as cl
from mpi4py import MPI

import pyxphi

RATE = 0.2  # the diffusion number; above 0.25 the scheme is unstable
SOURCE = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__kernel void diffuse(__global const double *old, __global double *next, int width, double rate) {
    int at = (get_global_id(1) + 1) * width + get_global_id(0) + 1;
    double around = old[at - 1] + old[at + 1] + old[at - width] + old[at + width];
    next[at] = old[at] + rate * (around - 4 * old[at]);
}
"""


class Slab:
    """A rank's rows, with one cell of halo or cold edge all round. They stay on the device."""

    def __init__(self, comm, size):
        self.comm = comm
        own_rows = np.array_split(np.arange(1, size + 1), comm.size)[comm.rank]
        wave = np.sin(np.pi * np.arange(size + 2) / (size + 1))
        wave[-1] = 0
        self.start = np.outer(wave[own_rows[0] - 1 : own_rows[-1] + 2], wave)
        self.rows, self.width = len(own_rows), size + 2

        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
        devices = [device for device in devices if device.type & cl.device_type.GPU] or devices
        rank_on_node = comm.Split_type(MPI.COMM_TYPE_SHARED).rank
        context = cl.Context([devices[rank_on_node % len(devices)]])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(context, properties=profiling)
        self.kernel = cl.Program(context, SOURCE).build().diffuse
        self.old, self.next = (
            cl.Buffer(context, cl.mem_flags.READ_WRITE, self.start.nbytes) for _ in range(2)
        )
        with pyxphi.offload("upload", kind="transfer"):
            cl.enqueue_copy(self.queue, self.old, self.start)
            cl.enqueue_copy(self.queue, self.next, self.start)

    @pyxphi.offload
    def diffuse(self):
        """Returns at once. pyxphi reads the kernel's times later."""
        cells, width, rate = (self.width - 2, self.rows), np.int32(self.width), np.float64(RATE)
        self.kernel(self.queue, cells, None, self.old, self.next, width, rate)
        self.old, self.next = self.next, self.old

    def exchange_halos(self):
        above = self.comm.rank - 1 if self.comm.rank else MPI.PROC_NULL
        below = self.comm.rank + 1 if self.comm.rank + 1 < self.comm.size else MPI.PROC_NULL
        edges, halos = np.empty((2, self.width)), np.zeros((2, self.width))
        row_bytes = edges[0].nbytes
        with pyxphi.offload("read edges", kind="transfer"):
            for edge, row in zip(edges, (1, self.rows), strict=True):
                cl.enqueue_copy(self.queue, edge, self.old, src_offset=row * row_bytes)
        with pyxphi.region("halo", kind="halo"):
            self.comm.Sendrecv(edges[0], above, recvbuf=halos[1], source=below)
            self.comm.Sendrecv(edges[1], below, recvbuf=halos[0], source=above)
        with pyxphi.offload("write halos", kind="transfer"):
            for halo, row in zip(halos, (0, self.rows + 1), strict=True):
                cl.enqueue_copy(self.queue, self.old, halo, dst_offset=row * row_bytes)

    @pyxphi.offload(kind="transfer")
    def download(self):
        field = np.empty_like(self.start)
        cl.enqueue_copy(self.queue, field, self.old)
        return field


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512, help="cells along each side")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    comm = MPI.COMM_WORLD
    if arguments.size < comm.size:
        parser.error("every rank needs at least one row")
    slab = Slab(comm, arguments.size)

    with pyxphi.region("loop"):
        for _ in range(arguments.steps):
            slab.diffuse()
            slab.exchange_halos()

    # The starting field is a mode of the scheme, so it only shrinks, by a known factor.
    shrinking = 1 - 8 * RATE * np.sin(np.pi / (2 * arguments.size + 2)) ** 2
    error = np.abs(slab.download() - slab.start * shrinking**arguments.steps).max()
    with pyxphi.region("check", kind="reduce"):
        error = comm.allreduce(error, MPI.MAX)
    if comm.rank == 0:
        print(f"largest error after {arguments.steps} steps: {error:.1e}")
    return 0 if error < 1e-10 else 1


if __name__ == "__main__":
    sys.exit(main())
