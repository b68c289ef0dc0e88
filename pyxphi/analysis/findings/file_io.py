"""The time that each rank spent reading and writing, from every source that shows some of it."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Floats
from pyxphi.analysis.findings.loss import Evidence, Loss, mostly_in
from pyxphi.analysis.mpi.breakdown import RankTime
from pyxphi.analysis.notes import Code, note
from pyxphi.analysis.samples.stacks import NO_SYMBOL, CallPath, is_in_mpi, leading_function
from pyxphi.analysis.window import RankInWindow
from pyxphi.log.tables.regions import KINDS

_MPI_IO = "MPI_File_"
_IO_FUNCTION = re.compile(
    r"_*(libc_|IO_)?(p?read|p?write|fread|fwrite|fflush|v?fprintf|fputs|fgets|fsync|fdatasync)"
    r"(v|64|_chk|_unlocked)?|(__isoc\d+_)?fscanf|_gfortran_(st|transfer)_\w+|_gfortran_flush\w*"
    r"|for_(read|write)_\w+|H5D(read|write)"
)
# Importing a few Python packages looks like this much, and is no finding.
_SMALLEST_ESTIMATE_S = 0.1


@dataclass(frozen=True)
class FileTime:
    """By rank, in the order of `RunInWindow.ranks`."""

    in_mpi_s: Floats
    outside_mpi_s: Floats  # which the efficiencies count as useful

    @property
    def total_s(self) -> Floats:
        return self.in_mpi_s + self.outside_mpi_s


def file_time_of(evidence: Evidence) -> FileTime:
    pairs = zip(evidence.run.ranks, evidence.breakdown.ranks, strict=True)
    return FileTime(*np.array([_of_rank(evidence, rank, time) for rank, time in pairs]).T)


def _of_rank(evidence: Evidence, rank: RankInWindow, time: RankTime) -> tuple[float, float]:
    """Returns the time in MPI, and outside it the larger of the declared and the estimated."""
    in_mpi_ns = sum(sums[1] for name, sums in time.by_function.items() if name.startswith(_MPI_IO))
    is_declared = rank.log.paths.kind == KINDS.index("io")
    declared_ns = int((time.path_ns - time.path_mpi_ns)[is_declared].sum())
    estimated_ns = 0.0
    if use := evidence.uses.get(rank.number):
        # The time on a CPU is stretched by any waiting for one.
        stretch = 1 + use.main_queued_ns / max(use.main_cpu_ns, 1)
        if evidence.samples.is_time and (paths := evidence.samples.paths_by_rank.get(rank.number)):
            sampled_ns = sum(ns for path, ns in paths.items() if _io_depth(path) is not None)
            of_main = use.main_cpu_ns / max(use.cpu_ns, use.main_cpu_ns, 1)
            estimated_ns = sampled_ns * of_main * stretch
        else:
            share = _share_for_files(evidence, time, use.read_bytes, use.written_bytes)
            estimated_ns = max(use.file_copy_ns * share * stretch - in_mpi_ns, 0)
        estimated_ns += max(use.file_wait_ns - in_mpi_ns, 0)
        estimated_ns *= estimated_ns >= _SMALLEST_ESTIMATE_S * NS_PER_S
    outside_ns = min(max(declared_ns, estimated_ns), time.useful_ns.value or rank.scope.length_ns)
    return in_mpi_ns / NS_PER_S, outside_ns / NS_PER_S


def _share_for_files(evidence: Evidence, time: RankTime, *moved_bytes: int | None) -> float:
    """Between nodes, MPI may send its messages with the same system calls."""
    message_bytes = sum(sums[2] for sums in time.by_function.values())
    may_be_messages = message_bytes * (len(evidence.run.logs.nodes) > 1)
    return max(1 - may_be_messages / max(sum(each or 0 for each in moved_bytes), 1), 0.0)


def _io_depth(path: CallPath) -> int | None:
    """Returns where a call path outside MPI enters a function that reads or writes, if it does."""
    for depth, place in enumerate(() if is_in_mpi(path) else path):
        if ".so" in place.file and _IO_FUNCTION.fullmatch(place.function):
            return depth
        # gfortran's transfers jump straight to functions without names. So does its matmul, but
        # that calls no others.
        is_unnamed = place.function == NO_SYMBOL and "/libgfortran" in place.file
        if is_unnamed and path[depth + 1 : depth + 2] == (place,):
            return depth
    return None


def file_loss(evidence: Evidence, file_time: FileTime, time_s: float) -> Loss:
    """`time_s` includes the time for which other ranks waited."""
    run, total_s = evidence.run, file_time.total_s
    declared_s = {name: it.self_s_by_kind.get("io", 0) for name, it in evidence.regions.items()}
    calls = [name for name in evidence.mpi.functions or () if name.startswith(_MPI_IO)]
    callers: Counter[str] = Counter()
    for path, weight in evidence.samples.paths.items():
        if depth := _io_depth(path):
            callers[leading_function(path[:depth])] += weight
    place = mostly_in(declared_s)
    if not place and file_time.in_mpi_s.sum() > total_s.sum() / 2:
        place = note(Code.MOSTLY_IN, region=calls[0])
    worst, on = int(total_s.argmax()), None
    if total_s[worst] > 1.5 * total_s.mean():
        share = float(total_s[worst]) / run.window.length_s
        on = note(Code.WORST_RANK, rank=run.ranks[worst].number, share=share)
    share = float(total_s.mean()) / run.window.length_s
    words = note(Code.IO, share=share, on=on, place=place or mostly_in(callers))
    return Loss(time_s, "profile" if any(declared_s.values()) else "resources", words)
