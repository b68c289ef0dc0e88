"""How fast MPI events are matched and replayed, beside the time that h5py takes to read them.

    python scripts/bench/mpi_replay.py [RANKS [STEPS]]

The trace is a halo exchange on a ring with an Allreduce in every step, with uneven work.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from pyxphi.analysis.logs import open_run
from pyxphi.analysis.mpi.trace import trace_of
from pyxphi.analysis.pop.efficiencies import pop
from pyxphi.analysis.window import window_of
from pyxphi.log.contents import Description
from pyxphi.log.folder import log_path
from pyxphi.log.mpi_tables import MPI_CALLS, MPI_COMMUNICATORS, Action
from pyxphi.log.writer import write_log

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


def write_trace(folder, ranks, steps):
    function, action, offset, receive = np.array(STEP).T
    step = np.arange(steps)[:, None]
    for rank in range(ranks):
        rows = np.zeros((steps, len(STEP)), MPI_CALLS.fields)
        work_ns = np.random.default_rng(rank).integers(MOST_WORK_NS // 2, MOST_WORK_NS, (steps, 1))
        # The first send lasts until the slowest rank has surely arrived.
        began_ns = np.where(np.arange(len(STEP)) <= 2, work_ns, MOST_WORK_NS + 10 * CALL_NS)
        rows["start_ns"] = step * STEP_NS + began_ns + np.arange(len(STEP)) * CALL_NS
        rows["end_ns"][:, :-1] = rows["start_ns"][:, 1:] - CALL_NS // 2
        rows["end_ns"][:, -1:] = (step + 1) * STEP_NS
        rows["function"], rows["action"], rows["communicator"] = function, action, 1
        rows["peer"] = np.where(offset, (rank + offset) % ranks, -1)
        rows["request"], rows["bytes"] = np.where(receive, 2 * step + receive, 0), 1 << 16
        description = Description()
        description.describe("/", rank=rank, size=ranks, node="node", complete=True)
        description.describe("/", begin_ns=0, end_ns=steps * STEP_NS)
        description.describe("mpi", functions=FUNCTIONS)
        world = np.array([(1, 1, 0, 1, ranks, 0)], MPI_COMMUNICATORS.fields)
        tables = {MPI_CALLS: rows.ravel(), MPI_COMMUNICATORS: world}
        write_log(log_path(folder, rank), description, tables)


def read_with_h5py(folder):
    for path in folder.glob("*.h5"):
        with h5py.File(path) as file:
            file[MPI_CALLS.name][:]


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def main(ranks=16, steps=50_000):
    events = ranks * steps * len(STEP)
    with tempfile.TemporaryDirectory() as name:
        write_trace(Path(name), ranks, steps)
        reading_s, _ = timed(read_with_h5py, Path(name))
        logs = open_run(name)
        matching_s, _ = timed(trace_of, logs)
        rest_s, figures = timed(pop, logs, window_of(logs))
    assert figures["unavailable"] == {}, figures["unavailable"]
    print(f"{events:,} MPI events on {ranks} ranks")
    for label, seconds in (
        ("h5py reads them", reading_s),
        ("read and match", matching_s),
        ("replay, waits, critical path, sums", rest_s),
        ("all of POP, from the files", matching_s + rest_s),
    ):
        rate = events / seconds / 1e6
        print(f"{label:36}{rate:7.2f} million a second{seconds / reading_s:7.2f} x h5py")
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB.")
    print("The target is at least 1 million a second.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
