"""Small unmarked programs, each with one planted cause of lost time, or with none.

Their work is an amount of CPU time, so a busy machine stretches it as it would real work.
"""

import contextlib
import os
import subprocess
import textwrap
from typing import NamedTuple

from tests.support import native
from tests.support.launch import PYTHON, mpirun, write_script
from tests.support.needs import need_program

CPUS = sorted(os.sched_getaffinity(0))[:2]

_PYTHON = """\
import os, time
import numpy as np
from mpi4py import MPI
world = MPI.COMM_WORLD
rank, other, token = world.rank, 1 - world.rank, np.zeros(1)
def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(3000))
world.Barrier()
{body}
"""
_C = """\
#include <fcntl.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static char buffer[2][1 << 23];
static double cpu_s(void) {{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}}
__attribute__((noinline)) void work(double seconds) {{
    for (double end = cpu_s() + seconds; cpu_s() < end;)
        for (volatile int step = 0; step < 20000; step++) continue;
}}
__attribute__((noinline)) void refine_mesh(double seconds) {{ work(seconds); }}
int main(void) {{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
{body}
    return MPI_Finalize();
}}
"""
_FORTRAN = """\
program planted
    use mpi
    use omp_lib
    use iso_c_binding
    implicit none
    interface
        function clock_gettime(clock, time) bind(c)
            import
            integer(c_int), value :: clock
            integer(c_long) :: time(2)
            integer(c_int) :: clock_gettime
        end function
    end interface
    integer :: rank, step, i, error
    real(8) :: token(1) = 0
    real(8), save :: field(1000000) = 1.5
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
{body}
    call MPI_Finalize(error)
contains
    real(8) function cpu_s()
        integer(c_long) :: time(2)
        if (clock_gettime(3, time) /= 0) stop 1
        cpu_s = time(1) + 1d-9 * time(2)
    end function
    subroutine work(seconds)
        real, intent(in) :: seconds
        real(8) :: until
        integer, volatile :: spin
        until = cpu_s() + seconds
        do while (cpu_s() < until)
            do spin = 1, 20000
            end do
        end do
    end subroutine
end program
"""


class Planted(NamedTuple):
    code: str | None  # None for a healthy program
    language: str  # python, c, clang (C on LLVM's OpenMP runtime) or fortran
    ranks: int
    body: str
    cpus: int = 2


_UNEVEN_THREADS = """
    for (int step = 0; step < 30; step++) {
        #pragma omp parallel for num_threads(2) schedule(static)
        for (int i = 0; i < 2; i++) work(i ? 0.003 : 0.03);
    }"""
_CRITICAL_SECTION = """
    #pragma omp parallel for num_threads(2)
    for (int i = 0; i < 100; i++) {
        work(0.001);
        #pragma omp critical
        work(0.009);
    }"""
_EVEN_TASKS = """
    #pragma omp parallel num_threads(2)
    #pragma omp single
    for (int i = 0; i < 400; i++) {
        #pragma omp task
        work(0.005);
    }"""

PROGRAMS = {
    "python-imbalance": Planted("load_imbalance", "python", 2, """
        for _ in range(30):
            work(0.03 if rank else 0.01); world.Barrier()"""),
    "python-ping-pong": Planted("serialisation", "python", 2, """
        for step in range(60):
            if step % 2 == rank: work(0.015); world.Send(token, other)
            else: world.Recv(token, other)"""),
    "python-large-messages": Planted("transfer", "python", 2, """
        mine, theirs = np.ones((2, 2_000_000))
        for _ in range(150):
            work(0.001); world.Sendrecv(mine, other, recvbuf=theirs)"""),
    "python-mpi-io": Planted("io", "python", 2, """
        file = MPI.File.Open(MPI.COMM_SELF, f"{rank}.bin", MPI.MODE_CREATE | MPI.MODE_WRONLY)
        data, end = np.ones(2_000_000), time.monotonic() + 1
        while world.allreduce(time.monotonic() < end):
            work(0.002); file.Write_at(0, data); file.Sync()
        file.Close()"""),
    "python-checkpoints": Planted("io", "python", 2, """
        data, end = bytes(8_000_000), time.monotonic() + 1.5
        while world.allreduce(time.monotonic() < end):
            work(0.002)
            if rank == 0:
                with open("checkpoint", "wb") as file:
                    file.write(data); os.fsync(file.fileno())"""),
    "python-window-lock": Planted("serialisation", "python", 2, """
        window = MPI.Win.Allocate(8, comm=world)
        if rank == 0: window.Lock(0); window.Get(token, 0); window.Flush(0)
        world.Barrier()
        if rank == 1: window.Lock(0); window.Get(token, 0); window.Flush(0)
        work(0.5); window.Unlock(0); world.Barrier(); window.Free()"""),
    "python-early-finalize": Planted("serialisation", "python", 2, """
        if rank == 0: MPI.Finalize()
        work(0.6)"""),
    "python-one-core": Planted("cpu_starved", "python", 2, """
        for _ in range(100):
            work(0.0003); world.Allreduce(MPI.IN_PLACE, token)""", cpus=1),
    "python-healthy": Planted(None, "python", 2, """
        for _ in range(100):
            work(0.01); world.Allreduce(MPI.IN_PLACE, token)"""),
    "c-imbalance": Planted("load_imbalance", "c", 2, """
        for (int step = 0; step < 30; step++) {
            work(0.01);
            if (rank == 1) refine_mesh(0.02);
            MPI_Barrier(MPI_COMM_WORLD);
        }"""),
    "c-moving-imbalance": Planted("serialisation", "c", 2, """
        for (int step = 0; step < 30; step++) {
            work(step % 2 == rank ? 0.03 : 0.003);
            MPI_Barrier(MPI_COMM_WORLD);
        }"""),
    "c-all-to-all": Planted("transfer", "c", 2, """
        for (int step = 0; step < 400; step++) {
            work(0.0003);
            MPI_Alltoall(buffer[0], 1 << 22, MPI_BYTE, buffer[1], 1 << 22, MPI_BYTE,
                         MPI_COMM_WORLD);
        }"""),
    "c-synced-log": Planted("io", "c", 1, """
        int fd = open("log", O_WRONLY | O_CREAT, 0600);
        for (double end = MPI_Wtime() + 1.5; MPI_Wtime() < end; work(0.00002))
            if (pwrite(fd, buffer, 1 << 20, 0) < 0 || fsync(fd)) return 1;"""),
    "c-uneven-threads": Planted("thread_imbalance", "c", 1, _UNEVEN_THREADS),
    "clang-uneven-threads": Planted("thread_imbalance", "clang", 1, _UNEVEN_THREADS),
    "c-critical-section": Planted("lock_contention", "c", 1, _CRITICAL_SECTION),
    "clang-critical-section": Planted("lock_contention", "clang", 1, _CRITICAL_SECTION),
    "c-brief-critical-sections": Planted("lock_contention", "c", 1, """
        #pragma omp parallel num_threads(2)
        for (double end = cpu_s() + 1; cpu_s() < end;)
            for (int i = 0; i < 1000; i++) {
                #pragma omp critical
                for (volatile int step = 0; step < 200; step++) continue;
            }"""),
    "c-serial-code": Planted("serial_code", "c", 1, """
        for (int step = 0; step < 30; step++) {
            work(0.025);
            #pragma omp parallel num_threads(2)
            work(0.005);
        }"""),
    "c-too-many-threads": Planted("cpu_starved", "c", 2, """
        for (int step = 0; step < 20; step++) {
            #pragma omp parallel num_threads(3)
            work(0.015);
            MPI_Barrier(MPI_COMM_WORLD);
        }"""),
    "c-healthy": Planted(None, "c", 2, """
        for (int step = 0; step < 200; step++) {
            work(0.005);
            MPI_Sendrecv_replace(buffer, 1000, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                                 MPI_STATUS_IGNORE);
        }"""),
    "c-healthy-tasks": Planted(None, "c", 1, _EVEN_TASKS),
    "clang-healthy-tasks": Planted(None, "clang", 1, _EVEN_TASKS),
    "fortran-imbalance": Planted("load_imbalance", "fortran", 2, """
        do step = 1, 30
            call work(0.03 - 0.02 * rank)
            call MPI_Allreduce(MPI_IN_PLACE, token, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, error)
        end do"""),
    "fortran-formatted-output": Planted("io", "fortran", 2, """
        do step = 1, 3
            call work(0.05)
            if (rank == 0) write (10, '(f12.6)') field
            call MPI_Barrier(MPI_COMM_WORLD, error)
        end do"""),
    "fortran-triangular-loop": Planted("thread_imbalance", "fortran", 1, """
        do step = 1, 10
            !$omp parallel do num_threads(2) schedule(static)
            do i = 1, 10
                call work(0.00003 * i**3)
            end do
        end do"""),
    "fortran-healthy": Planted(None, "fortran", 1, """
        do step = 1, 10
            !$omp parallel do num_threads(2) schedule(dynamic)
            do i = 1, 200
                call work(0.001)
            end do
        end do"""),
}  # fmt: skip


def built(folder, program):
    """Returns the launcher's words and the program's file."""
    body = textwrap.dedent(program.body)
    if program.language == "python":
        return mpirun(program.ranks), write_script(folder, _PYTHON.format(body=body))
    if program.language == "fortran":
        source = _FORTRAN.format(body=body)
        path = native.compile_fortran(folder, source, "-fopenmp", mpi="openmpi")
    else:
        flags = ["-fopenmp"]
        if program.language == "clang":
            flags.append(f"-cc={need_program('clang-19', 'clang-19')}")
        path = native.compile_c(folder, _C.format(body=body), *flags, mpi="mpich")
    return native.launcher(
        "openmpi" if program.language == "fortran" else "mpich", program.ranks
    ), path


def recorded(folder, program, *flags):
    """Builds and records a program on its one or two CPUs, and returns the run."""
    launcher, path = built(folder, program)
    pinned = ("taskset", "-c", ",".join(map(str, CPUS[: program.cpus])))
    return native.record(folder, *flags, path, launcher=(*pinned, *launcher))[1]


@contextlib.contextmanager
def busy_cpus():
    """Another process spins on each of the programs' CPUs."""
    with contextlib.ExitStack() as stack:
        for cpu in CPUS:
            command = ("taskset", "-c", str(cpu), PYTHON, "-c", "while True: pass")
            process = stack.enter_context(subprocess.Popen(command, start_new_session=True))
            stack.callback(process.kill)
        yield
