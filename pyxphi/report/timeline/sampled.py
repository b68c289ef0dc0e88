"""Samples as slices of the timeline, for a program that marks no regions."""

from collections.abc import Iterator

import numpy as np

from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.samples.stacks import Stack, Stacks, is_in_mpi, leading_function, path_of
from pyxphi.log.tables.mpi import MPI_THREADS
from pyxphi.log.tables.samples import HITS
from pyxphi.report.slices import Label, Lane, SliceReader, Slices

_IN_MPI = -1  # The trace has these calls exactly, in the lane's strip.


def sampled_threads(rank: AlignedRank) -> list[int]:
    """Returns the ids of the threads that have samples, the rank's main one first."""
    seen = {it for hits in rank.log.batches(HITS.name) for it in np.unique(hits["tid"]).tolist()}
    callers = rank.log.read(MPI_THREADS.name).tolist() if rank.log.has(MPI_THREADS.name) else []
    main = dict(callers).get(0, rank.log.attrs().get("process_id"))
    return sorted(seen, key=lambda thread_id: (thread_id != main, thread_id))


def sampled_slices(rank: AlignedRank, threads: list[int], reader: SliceReader) -> Iterator[Slices]:
    """Yields a slice for each run of a thread's samples in one function."""

    def label_of(stack: Stack) -> int:
        path = path_of(stack)
        label = Label(leading_function(path), "function", "from samples")
        return _IN_MPI if is_in_mpi(path) else reader.labels.number(label)

    numbers = {thread_id: number for number, thread_id in enumerate(threads)}
    for thread_id, time_ns, weight_ns, labels in Stacks(rank).by_thread(label_of):
        starts_ns, ends_ns = time_ns - weight_ns // 2, time_ns + weight_ns // 2
        has_run_on = starts_ns[1:] - ends_ns[:-1] < weight_ns[1:]
        middles_ns = ((time_ns[1:] + time_ns[:-1]) // 2)[has_run_on]
        starts_ns[1:][has_run_on] = ends_ns[:-1][has_run_on] = middles_ns
        is_edge = ~has_run_on | (np.diff(labels) != 0)
        is_first, is_last = np.append(True, is_edge), np.append(is_edge, True)
        is_shown = labels != _IN_MPI
        lane = reader.lanes.number(Lane(rank.number, "thread", numbers[thread_id], ""))
        own = labels[is_first & is_shown]
        times_ns = starts_ns[is_first & is_shown], ends_ns[is_last & is_shown]
        yield Slices(*times_ns, np.full(len(own), lane), own)
