"""What the timeline and the trace exports both need to turn rows into labelled slices on lanes."""

from collections.abc import Callable

import numpy as np

from pyxphi.analysis.logs import AlignedRank
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import MPI_THREADS


def mapped(function: Callable[..., int], *columns: Rows) -> Rows:
    """`function` of each row's values, called once for each different row. None is negative."""
    if not len(columns[0]):
        return np.empty(0, np.int32)
    shape = [int(column.max()) + 1 for column in columns]
    keys = np.ravel_multi_index([column.astype(np.intp) for column in columns], shape)
    if np.prod(shape, dtype=float) <= len(keys):  # counting is far quicker than sorting
        counts = np.bincount(keys)
        distinct, index = np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[keys]
    else:
        distinct, index = np.unique(keys, return_inverse=True)
    rows = np.column_stack(np.unravel_index(distinct, shape)).tolist()
    results: Rows = np.array([function(*row) for row in rows], np.int32)[index]
    return results


def region_threads_of_mpi_threads(rank: AlignedRank) -> dict[int, int]:
    """The MPI layer numbers threads by itself. One that opened no region is left out."""
    log = rank.log
    numbers = {it.system_id: number for number, it in enumerate(log.threads) if not it.is_task}
    listed = log.read(MPI_THREADS.name).tolist() if log.has(MPI_THREADS.name) else []
    known = {thread: numbers[system_id] for thread, system_id in listed if system_id in numbers}
    return known | {0: 0} if log.threads else {}  # both call the recording's own thread 0
