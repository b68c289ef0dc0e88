"""Measures each clock's offset from rank 0's, by ping-pong down a binomial tree."""

import contextlib
import os
import socket
import time
import zlib
from array import array
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pyxphi.recording.world import World, tree_children, tree_parent, wait_asleep

if TYPE_CHECKING:
    from mpi4py import MPI

_FEWEST_PINGS, _MOST_PINGS = 100, 2000
_GOOD_ERROR_NS = 5_000
_PATIENCE_NS = 100_000_000  # for one pair; the bound that was reached is what the log states
_SPINS_BEFORE_YIELDING = 50


class Offset(NamedTuple):
    """A row of /clock/offsets."""

    time_ns: int
    offset_ns: int
    error_ns: int


def clock_domain() -> str:
    """Equal for processes that read the same CLOCK_MONOTONIC."""
    parts = [socket.gethostname()]
    for path in ("/proc/sys/kernel/random/boot_id", "/proc/self/timens_offsets"):
        with contextlib.suppress(OSError):
            parts += Path(path).read_text().split()
    return " ".join(parts)


def wall_minus_monotonic_ns() -> int:
    brackets = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(10)]
    before_ns, wall_ns, after_ns = min(brackets, key=lambda bracket: bracket[2] - bracket[0])
    return wall_ns - (before_ns + after_ns) // 2


class ClockExchange:
    """One rank measures for each clock, and tells the others on it. Every method is collective."""

    def __init__(self, world: World) -> None:
        self._world = world
        domain = clock_domain()
        self._neighbours = world.comm.Split(zlib.crc32(domain.encode()) >> 1, world.rank)
        is_stranger = self._neighbours.bcast(domain) != domain  # two domains with one checksum
        self._measures = self._neighbours.rank == 0 or is_stranger
        self._measurers = world.comm.Split(0 if self._measures else 1, world.rank)

    def measure(self) -> Offset:
        offset = self._measure_in_tree() if self._measures else None
        self._world.all_agree()
        shared: Offset = self._neighbours.bcast(offset)
        return offset or shared

    def free(self) -> None:
        self._neighbours.Free()
        self._measurers.Free()

    def _measure_in_tree(self) -> Offset:
        comm = self._measurers
        offset = _ask(comm, tree_parent(comm.rank)) if comm.rank else None
        offset = offset or Offset(time.monotonic_ns(), 0, 0)
        for child in tree_children(comm.rank, comm.size):
            _answer(comm, child, offset)
        return offset


def _ask(comm: "MPI.Comm", parent: int) -> Offset:
    """The parent read its clock between our two readings, so each ping bounds the offset."""
    parent_offset, stamp, go_on = array("q", [0, 0]), array("q", [0]), array("q", [1])
    wait_asleep(comm.Irecv(parent_offset, parent))
    lowest_ns, highest_ns = -(2**63), 2**63
    began_ns = time.monotonic_ns()
    for ping in range(1, _MOST_PINGS + 1):
        reply = comm.Irecv(stamp, parent)
        sent_ns = time.monotonic_ns()
        comm.Send(go_on, parent)
        _wait_awake(reply)
        received_ns = time.monotonic_ns()
        lowest_ns = max(lowest_ns, stamp[0] - received_ns)
        highest_ns = min(highest_ns, stamp[0] - sent_ns)
        is_good = ping >= _FEWEST_PINGS and highest_ns - lowest_ns <= 2 * _GOOD_ERROR_NS
        if is_good or (ping >= _FEWEST_PINGS // 5 and received_ns - began_ns > _PATIENCE_NS):
            break
    comm.Send(array("q", [0]), parent)
    return Offset(
        (began_ns + received_ns) // 2,
        parent_offset[0] + (lowest_ns + highest_ns) // 2,
        parent_offset[1] + abs(highest_ns - lowest_ns) // 2 + 1,
    )


def _answer(comm: "MPI.Comm", child: int, own: Offset) -> None:
    stamp, go_on = array("q", [0]), array("q", [1])
    comm.Send(array("q", [own.offset_ns, own.error_ns]), child)
    while True:
        _wait_awake(comm.Irecv(go_on, child))
        if not go_on[0]:
            return
        stamp[0] = time.monotonic_ns()
        comm.Send(stamp, child)


def _wait_awake(request: "MPI.Request") -> None:
    """Yields the processor after a while, as the peer may be waiting for this very one."""
    spins = 0
    while not request.Test():
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            os.sched_yield()
