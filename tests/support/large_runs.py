"""Simulated runs of any size, stored with the chunks and the compression of the recorder."""

import ctypes
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pyxphi
from pyxphi import lib
from pyxphi.log.contents import ROOT_PATH, Description, PathRow, Thread
from pyxphi.log.folder import log_path
from pyxphi.log.reader import open_rank
from pyxphi.log.tables.clock import CLOCK_OFFSETS
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_COMMUNICATORS, NO_PEER, Action
from pyxphi.log.tables.offload import DEVICE_RECORDS, KERNEL_NAMES, TRACKS, Source, Timing
from pyxphi.log.tables.regions import EVENTS
from pyxphi.log.writer import log_writer
from tests.support.phases import IDLE_W, Program, Sensor, Trace, power_log, watch
from tests.support.synthetic_devices import GPU

PHASES = {"position": "compute", "force": "compute", "halo": "halo", "reduce": "reduce"}
SHARES, WATTS = np.array([0.1, 0.6, 0.2, 0.1]), np.array([110, 200, 120, 60])
SENSORS = (
    (Sensor(1), {"name": "package-0", "domain": "package"}),
    (Sensor(1), {"name": "package-1", "domain": "package"}),
    (Sensor(1), {"name": "dram", "domain": "dram", "covers": "memory"}),
    (
        Sensor(50, 50, delay_ms=7, whole_watts=True),
        {"name": "gpu", "scope": "accelerator", "device": GPU["identity"]},
    ),
)
DEVICE_NOTES = {
    TRACKS: [{"track": 0, "name": "stream", "device": GPU}],
    KERNEL_NAMES: [{"kernel": 1, "name": "force"}],
}
GAP_NS = 300  # between two regions
CHUNK_ROWS = {EVENTS: 1 << 15, MPI_CALLS: 1 << 15}
SMALL_CHUNK_ROWS = 1 << 10


@dataclass(frozen=True)
class Shape:
    """Ranks in lockstep. Each step is a region with four phases inside, with 20 % jitter."""

    regions: int
    ranks: int
    step_ms: float
    ranks_per_node: int = 8
    has_mpi: bool = False  # a Sendrecv around a ring in `halo`, and an Allreduce in `reduce`
    has_offloads: bool = False  # a kernel in `force`, on the node's GPU

    @property
    def steps(self):
        return self.regions // (self.ranks * (len(PHASES) + 1))


def write_large_run(folder, shape):
    """Returns the true joules of each phase on one sensor."""
    rng = np.random.default_rng(0)
    lengths_ns = SHARES * shape.step_ms * 1e6 * rng.uniform(0.8, 1.2, (shape.steps, len(PHASES)))
    edges_ns = np.append(0, np.cumsum(lengths_ns)).astype(np.int64)
    steps_j = np.diff(edges_ns).reshape(lengths_ns.shape) * WATTS / 1e9
    length_s = edges_ns[-1] / 1e9
    knots_s = np.concatenate([[-100], edges_ns / 1e9, [length_s + 100]])
    joules = np.cumsum(np.concatenate([[0, 100 * IDLE_W], steps_j.ravel(), [100 * IDLE_W]]))
    program = Program([], length_s, steps_j.sum(axis=0), knots_s, joules)
    recorded = _attributes_of_a_recording()
    Path(folder).mkdir(parents=True, exist_ok=True)
    for rank in range(shape.ranks):
        description = _description(shape, rank, recorded, int(edges_ns[-1]))
        tables = _tables(shape, rank, edges_ns, rng)
        if rank % shape.ranks_per_node == 0:
            power = power_log([watch(sensor, program, rng, **named) for sensor, named in SENSORS])
            tables |= power["tables"]
            description.attributes |= power["attrs"]
        with log_writer(log_path(Path(folder), rank), description) as writer:
            for table, rows in tables.items():
                _add_as_the_recorder_does(writer, table, rows)
    return dict(zip(PHASES, program.truth_j, strict=True))


def write_long_run(folder, readings):
    """One rank, whose counter is read every 10 ms. Returns the true joules of its two phases."""
    rng, end_ns = np.random.default_rng(0), readings * 10**7
    edges_ns = np.cumsum(np.append(0, rng.uniform(0.4e9, 1.6e9, end_ns // 10**9 + 10**4)))
    edges_ns = np.append(edges_ns[edges_ns < end_ns], end_ns).astype(np.int64)
    events = np.zeros(len(edges_ns) - 1, EVENTS.fields)
    phase = np.arange(len(events)) % 2
    events["start_ns"], events["end_ns"], events["path"] = edges_ns[:-1], edges_ns[1:], 2 + phase
    steps_j = WATTS[phase] * np.diff(edges_ns) / 1e9
    joules = np.append(0, np.cumsum(steps_j))

    def counter_log(first):
        time_ns = 10**7 * np.arange(first, min(first + (1 << 15), readings))
        time_ns += rng.integers(0, 10**5, len(time_ns))
        values = np.interp(time_ns // 976_562 * 976_562, edges_ns, joules)
        return power_log([Trace(time_ns, values, "energy", update_period_ns=10**6)])

    description = _description(Shape(0, 1, 0), 0, _attributes_of_a_recording(), end_ns)
    description.attributes |= counter_log(0)["attrs"]
    ((table, _),) = counter_log(0)["tables"].items()
    batches = (counter_log(first)["tables"][table] for first in range(0, readings, 1 << 15))
    Path(folder).mkdir(parents=True, exist_ok=True)
    with log_writer(log_path(Path(folder), 0), description) as writer:
        _add_as_the_recorder_does(writer, EVENTS, events)
        writer.add_table(table, readings, batches=batches)
    return dict(zip(PHASES, np.bincount(phase, steps_j), strict=False))


def _attributes_of_a_recording():
    """Reading them is much of what a rank's file costs."""
    with tempfile.TemporaryDirectory() as folder:
        with pyxphi.record(Path(folder, "run"), power="off"):
            pass
        log = open_rank(Path(folder, "run"), 0)
    return {name: dict(log.attrs(name)) for name in ("", "clock")}


def _description(shape, rank, recorded, end_ns):
    node = f"node{rank // shape.ranks_per_node}"
    phases = [
        PathRow(1, name, kind, shape.has_offloads and name == "force")
        for name, kind in PHASES.items()
    ]
    description = Description(
        {name: dict(attributes) for name, attributes in recorded.items()},
        [ROOT_PATH, PathRow(0, "step", "compute", False), *phases],
        [Thread("MainThread", 1, False)],
        DEVICE_NOTES if shape.has_offloads else {},
    )
    description.describe("/", rank=rank, size=shape.ranks, node=node, begin_ns=0, end_ns=end_ns)
    description.describe("clock", domain=node)
    if shape.has_mpi:
        description.describe("mpi", functions=["MPI_Sendrecv", "MPI_Allreduce"])
    return description


def _tables(shape, rank, edges_ns, rng):
    events = np.zeros((shape.steps, len(PHASES) + 1), EVENTS.fields)
    starts_ns, ends_ns = events["start_ns"], events["end_ns"]
    for times_ns, edges, sign in ((starts_ns, edges_ns[:-1], 1), (ends_ns, edges_ns[1:], -1)):
        gaps_ns = rng.integers(GAP_NS // 2, GAP_NS, len(edges))
        times_ns[:, :-1] = (edges + sign * gaps_ns).reshape(-1, len(PHASES))
    early_ns = rng.integers(0, shape.step_ms * 1e4, shape.steps)  # the ranks' work is uneven
    ends_ns[:, 1] -= early_ns
    starts_ns[:, 2] -= early_ns
    starts_ns[:, -1], ends_ns[:, -1] = starts_ns[:, 0] - GAP_NS // 4, ends_ns[:, -2] + GAP_NS // 4
    events["path"] = [2, 3, 4, 5, 1]

    drift_ns = rank // shape.ranks_per_node
    offsets = np.array([(0, 0, 2000), (edges_ns[-1], drift_ns, 2000)], CLOCK_OFFSETS.fields)
    tables = {EVENTS: events.ravel(), CLOCK_OFFSETS: offsets}
    if shape.has_mpi:
        tables[MPI_CALLS] = _mpi_calls(events[:, [2, 2, 3]], rank, shape.ranks)
        world = [(1, 1, 0, 1, shape.ranks, 0)]
        tables[MPI_COMMUNICATORS] = np.array(world, MPI_COMMUNICATORS.fields)
    if shape.has_offloads:
        tables[DEVICE_RECORDS] = _traced_calls(events[:, 1], rng)
    return tables


def _traced_calls(offloads, rng):
    """Returns the three rows of each call of an offload in which CUPTI saw one kernel."""
    rows = np.zeros((len(offloads), 3), DEVICE_RECORDS.fields)
    for column, name in (
        ("launch_ns", "start_ns"),
        *((it, it) for it in ("start_ns", "end_ns", "path")),
    ):
        rows[column] = offloads[name][:, None]
    rows["offload"] = rows["path"]
    rows["scope"] = 1 + np.arange(len(rows))[:, None]
    rows["source"], rows["kernel"] = [Source.REST, Source.CALL, Source.CUPTI], [0, 0, 1]
    rows["timing"] = [Timing.HOST, Timing.HOST, Timing.CUPTI]
    rows["start_ns"][:, 2] += rng.integers(GAP_NS, 2 * GAP_NS, len(rows))
    rows["end_ns"][:, 2] -= rng.integers(GAP_NS, 2 * GAP_NS, len(rows))
    return rows.ravel()


def _mpi_calls(within, rank, size):
    calls = np.zeros(within.shape, MPI_CALLS.fields)
    calls["start_ns"], calls["end_ns"] = within["start_ns"] + GAP_NS, within["end_ns"] - GAP_NS
    calls["action"] = [Action.SEND, Action.RECEIVE, Action.COLLECTIVE]
    calls["peer"] = [(rank + 1) % size, (rank - 1) % size, NO_PEER]
    calls["function"], calls["continues"], calls["bytes"] = (
        [0, 0, 1],
        [0, 1, 0],
        [1 << 16, 1 << 16, 8],
    )
    calls["communicator"] = 1
    return calls.ravel()


def _add_as_the_recorder_does(writer, table, rows):
    chunk_rows = CHUNK_ROWS.get(table, SMALL_CHUNK_ROWS)
    *chunks, rest = np.split(rows, range(chunk_rows, len(rows) + 1, chunk_rows))
    writer.add_table(
        table,
        len(rows),
        batches=[rest],
        compressed_chunks=map(compressed_chunk, chunks),
        chunk_rows=chunk_rows,
    )


_LIBXPHI = ctypes.CDLL(lib.FOLDER / "libxphi.so")


def compressed_chunk(rows):
    planes = rows.view(np.uint8).reshape(len(rows), -1).T.tobytes()
    chunk = ctypes.create_string_buffer(2 * len(planes) + 32)
    size = _LIBXPHI.xphi_deflate(planes, ctypes.c_size_t(len(planes)), chunk)
    return ctypes.string_at(chunk, size)
