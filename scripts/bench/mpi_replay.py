"""How fast MPI events are matched and replayed, beside the time that h5py takes to read them.

    python scripts/bench/mpi_replay.py [RANKS [STEPS]]

The trace is a halo exchange on a ring with an Allreduce in every step, with uneven work. Each
step has a tag of its own, which is the worst case for matching.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from pyxphi.analysis.logs import open_run
from pyxphi.analysis.results import Results
from pyxphi.log.contents import Description
from pyxphi.log.folder import log_path
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_COMMUNICATORS, Action
from pyxphi.log.writer import log_writer

FUNCTIONS = ["MPI_Irecv", "MPI_Send", "MPI_Wait", "MPI_Allreduce"]
# Function, action, the peer's offset, and which of the step's two receives it is.
STEP = [
    (0, Action.START_RECEIVE, -1, 1),
    (0, Action.START_RECEIVE, +1, 2),
    (1, Action.SEND, +1, 0),
    (1, Action.SEND, -1, 0),
    (2, Action.END_RECEIVE, -1, 1),
    (2, Action.END_RECEIVE, +1, 2),
    (3, Action.COLLECTIVE, 0, 0),
]
STEP_NS, CALL_NS, MOST_WORK_NS = 200_000, 1000, 100_000
STEPS_PER_BATCH, ROWS_PER_READ = 1 << 15, 1 << 20


def calls_of(rank, ranks, steps):
    function, action, offset, receive = np.array(STEP).T
    random = np.random.default_rng(rank)
    for first in range(0, steps, STEPS_PER_BATCH):
        step = np.arange(first, min(first + STEPS_PER_BATCH, steps))[:, None]
        rows = np.zeros((len(step), len(STEP)), MPI_CALLS.fields)
        work_ns = random.integers(MOST_WORK_NS // 2, MOST_WORK_NS, step.shape)
        # The first send lasts until the slowest rank has surely arrived.
        began_ns = np.where(np.arange(len(STEP)) <= 2, work_ns, MOST_WORK_NS + 10 * CALL_NS)
        rows["start_ns"] = step * STEP_NS + began_ns + np.arange(len(STEP)) * CALL_NS
        rows["end_ns"][:, :-1] = rows["start_ns"][:, 1:] - CALL_NS // 2
        rows["end_ns"][:, -1:] = (step + 1) * STEP_NS
        rows["function"], rows["action"], rows["communicator"] = function, action, 1
        rows["peer"] = np.where(offset, (rank + offset) % ranks, -1)
        rows["request"], rows["bytes"] = np.where(receive, 2 * step + receive, 0), 1 << 16
        rows["tag"] = step
        yield rows.ravel()


def write_trace(folder, ranks, steps):
    world = np.array([(1, 1, 0, 1, ranks, 0)], MPI_COMMUNICATORS.fields)
    for rank in range(ranks):
        description = Description()
        description.describe("/", rank=rank, size=ranks, node="node", complete=True)
        description.describe("/", begin_ns=0, end_ns=steps * STEP_NS)
        description.describe("mpi", functions=FUNCTIONS)
        with log_writer(log_path(folder, rank), description) as writer:
            writer.add_table(MPI_CALLS, steps * len(STEP), batches=calls_of(rank, ranks, steps))
            writer.add_table(MPI_COMMUNICATORS, 1, batches=[world])


def read_with_h5py(folder):
    for path in folder.glob("*.h5"):
        with h5py.File(path) as file:
            calls = file[MPI_CALLS.name]
            for first in range(0, len(calls), ROWS_PER_READ):
                calls[first : first + ROWS_PER_READ]


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def analyse(folder):
    results = Results(open_run(folder))
    matching_s, _ = timed(lambda: results.trace)
    rest_s, figures = timed(lambda: results.pop)
    assert figures.ideal_runtime_s, figures.ideal_runtime_s
    return matching_s, rest_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main(ranks=16, steps=50_000):
    events = ranks * steps * len(STEP)
    with tempfile.TemporaryDirectory() as name:
        write_trace(Path(name), ranks, steps)
        reading_s, _ = timed(read_with_h5py, Path(name))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            matching_s, rest_s, peak_mib = fresh.submit(analyse, name).result()
    print(f"{events:,} MPI events on {ranks} ranks")
    for label, seconds in (
        ("h5py reads them", reading_s),
        ("read and match", matching_s),
        ("replay, waits, critical path, sums", rest_s),
        ("all of POP, from the files", matching_s + rest_s),
    ):
        rate = events / seconds / 1e6
        print(f"{label:36}{rate:7.2f} million a second{seconds / reading_s:7.2f} x h5py")
    print(f"Peak memory {peak_mib} MiB.")
    print("The target is at least 1 million a second.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
