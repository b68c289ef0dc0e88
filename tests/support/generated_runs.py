"""Seeded runs of every shape: with or without each kind of data, whole or broken."""

import numpy as np

from pyxphi.log.folder import log_path
from pyxphi.log.tables import samples
from pyxphi.log.tables.mpi import Action
from pyxphi.log.tables.offload import DEVICE_WORK, TRACKS, Activity, Missing, Timing
from pyxphi.log.tables.regions import EVENT_OPEN, KINDS, PAUSES, WORK
from tests.support import mpi_logs
from tests.support.counts import synthetic_counts
from tests.support.pages import AWKWARD
from tests.support.phases import Trace, power_log, to_ns
from tests.support.synthetic import events_and_paths, ns, write_rank
from tests.support.synthetic_devices import GPU

NAMES = ["loop", "force", "halo", AWKWARD, "1e3", "{0} `x` (y", "n" * 300, "n" * 299 + "m"]
COUNTS = {"cycles": 2e9, "instructions": (1e9, 0.5), "PAPI_L3_TCM": 0, "task-clock": 1e9}
RATES = {"flops_per_s": 1e10, "triad_bytes_per_s": 1e9, "update_bytes_per_s": 2e9, "cpu_share": 0.5}
CEILINGS = {"cpus": [0], "instruction_set": "avx2", "all_cpus": RATES, "one_cpu": RATES}


def write_generated_run(folder, seed, is_reversed=False):
    """Returns the regions' names. Each feature is drawn for the run, and may lack on a rank.

    `is_reversed` numbers the ranks from the other end, in a run without MPI calls.
    """
    rng = np.random.default_rng(seed)
    size, end_s = int(rng.choice([1, 1, 2, 3, 10])), float(rng.choice([0, 1e-6, 0.05, 2, 2, 2]))
    features = [feature for feature in FEATURES if rng.uniform() < 0.5]
    has_flaws, has_mpi, style = rng.uniform() < 0.4, rng.uniform() < 0.6, rng.integers(5)
    ranks_per_node, each, names = int(rng.choice([1, 4])), [], set()
    for rank in range(size):
        log = {
            "regions": _regions(rng, style, end_s),
            "tables": {},
            "attrs": {"/": {}},
            "notes": {},
        }
        log |= {"node": f"node{rank // ranks_per_node}", "end_s": end_s}
        for feature in features:
            if (feature is not _power or rank % ranks_per_node == 0) and (
                not has_flaws or rng.uniform() < 0.8
            ):
                feature(log, rng, has_flaws)
        if has_flaws:
            _flaw(log, rng)
        names |= {name for name, *_ in log["regions"]}
        each.append(log)
    if has_mpi:
        programs = [_program(rank, size, end_s, rng, has_flaws) for rank in range(size)]
        mpi_logs.write_programs(folder, programs, end_s, each=each)
    else:
        for rank, log in enumerate(each[::-1] if is_reversed else each):
            write_rank(folder, rank, size=size, **log)
    if has_flaws and size > 1 and rng.uniform() < 0.3:
        log_path(folder, size - 1).write_bytes(b"") if seed % 2 else log_path(folder, 0).unlink()
    return sorted(names)


def _regions(rng, style, end_s):
    if style == 0:
        return []
    if style == 1:  # more than a joint figure lists
        return [(f"r{n}", end_s * n / 2000, end_s * (n + 1) / 2000) for n in range(40)]
    regions = list(_nested(rng, 0, end_s, depth=style))
    if style == 4:
        regions += [
            (name, a, b, {**more, "thread": 1}) for name, a, b, more in _nested(rng, 0, end_s, 1)
        ]
    return regions


def _nested(rng, start_s, end_s, depth):
    edges_s = np.sort(rng.uniform(start_s, end_s, 4)).tolist()
    for first_s, last_s in zip(edges_s[::2], edges_s[1::2], strict=True):
        more = {"kind": rng.choice(KINDS).item(), "offload": bool(rng.uniform() < 0.3)}
        yield rng.choice(NAMES).item(), first_s, last_s, more
        if depth > 1:
            yield from _nested(rng, first_s, last_s, depth - 1)


def _program(rank, size, end_s, rng, has_flaws):
    calls = [mpi_logs.startup(0.1 * end_s)] if rng.uniform() < 0.9 else []
    parts = (Action.SEND, (rank + 1) % size), (Action.RECEIVE, (rank - 1) % size)
    ring = (mpi_logs.part(*each, bytes=1000) for each in parts)
    calls.append(mpi_logs.call("MPI_Sendrecv", rng.uniform(0.2, 0.4) * end_s, 0.5 * end_s, *ring))
    calls.append(
        mpi_logs.collective(rng.uniform(0.6, 0.9) * end_s, end_s, "MPI_Allreduce", bytes=8)
    )
    return calls[: -1 if has_flaws and rng.uniform() < 0.2 else None]


def _add(log, part):
    for key, values in part.items():
        log[key] |= values


def _power(log, rng, has_flaws):
    sensors = []
    for name, scope in (("package-0", "host"), ("card", "accelerator")):
        last_s = log["end_s"] * (rng.choice([-1, 0.3, 1]) if has_flaws else 1)
        time_s = np.arange(-0.2, last_s + 0.2, 0.01)
        joules = np.cumsum(rng.uniform(0.5, 1.5, len(time_s))) * rng.choice([0, 1, 1, 1, 1])
        if rng.uniform() < 0.8:
            sensors.append(Trace(to_ns(time_s), joules, "energy", name, scope=scope))
    _add(log, power_log(sensors))


def _devices(log, rng, has_flaws):
    events, paths = events_and_paths(log["regions"])
    rows = []
    for start_ns, end_ns, path, *_ in events.tolist():
        missing = Missing.BACKLOG if has_flaws and rng.uniform() < 0.1 else Missing.NOTHING
        activity = rng.choice([Activity.KERNEL, Activity.KERNEL, Activity.TO_DEVICE])
        timing = Timing.NONE if missing else rng.choice([Timing.DEVICE, Timing.HOST])
        if paths[path].offload:
            rows.append((start_ns, start_ns, end_ns, 0, 64, path, 0, 0, activity, timing, missing))
    track = {"track": 0, "name": "stream", "device": GPU}
    _add(log, {"tables": {DEVICE_WORK: rows}, "notes": {TRACKS: [track]}})


def _counts(log, rng, has_flaws):
    counted = [(*region[:3], COUNTS) for region in log["regions"] if rng.uniform() < 0.8]
    process = [(time_s, {"cycles": 2e9 * time_s}) for time_s in np.linspace(0, log["end_s"], 20)]
    refused = ["branches"] * has_flaws
    _add(log, synthetic_counts(log["regions"], counted, counted[:1], process, unavailable=refused))


def _work(log, rng, has_flaws):
    events, _ = events_and_paths(log["regions"])
    amounts = [0, 1e6, 1e6, np.nan]
    log["tables"][WORK] = [(*it[:2], *rng.choice(amounts, 2), it[2], 0) for it in events.tolist()]


def _ceilings(log, rng, has_flaws):
    log["attrs"]["ceilings"] = CEILINGS


def _teams(log, rng, has_flaws):
    end_s = log["end_s"]
    useful_s = rng.uniform(0, 0.2 if has_flaws else 0.05, 2) * end_s
    log["tables"] |= mpi_logs.team_rows((0.1 * end_s, 0.2 * end_s, useful_s))


def _samples(log, rng, has_flaws):
    hits = [
        (ns(at_s), 10**6, 0, 0, rng.integers(3), 1, 0) for at_s in np.linspace(0, log["end_s"], 9)
    ]
    log["tables"][samples.HITS] = hits[: rng.choice([0, 9])]
    log["tables"][samples.TEXTS] = [(byte,) for byte in b"\0a.py\0main\0<genexpr>\0"]
    log["tables"][samples.STACKS] = [(1, 0, 1, 6, 7), (2, 1, 1, 11, 7)]
    log["attrs"][samples.GROUP] = {"event": "cpu-clock"}
    if not has_flaws:
        log["attrs"][samples.GROUP]["process_cpu_ns"] = 10**8
        log["notes"][samples.SOURCE_NOTES] = [{"file": "a.py", "lines": [[7, AWKWARD]]}]


def _description(log, rng, has_flaws):
    log["attrs"]["metadata"] = {"atom_steps": [10**6, 0, "many"][rng.integers(3)], "x": AWKWARD}
    idle_ns = {"before_start_ns": ns(-0.2), "before_end_ns": 0}
    log["attrs"] |= {"idle": idle_ns, "/": {"region_cost_ns": 50, "command": AWKWARD}}


def _flaw(log, rng):
    match rng.integers(7):
        case 0:
            log["attrs"]["/"]["complete"] = False
            log["regions"] = [
                (*region[:3], {**dict(*region[3:]), "flags": EVENT_OPEN})
                for region in log["regions"]
            ]
        case 1:
            log["attrs"]["/"]["failure"] = AWKWARD
        case 2:
            log["attrs"]["events"] = {"dropped_rows": 5}
        case 3:
            log["tables"][PAUSES] = [(0, 1)]
        case 4:
            log["attrs"]["clock"] = {"domain": log["node"]}
        case 5:
            log["attrs"]["/"] |= {"power_unread": ["gpu1"], "power_problems": [AWKWARD]}


FEATURES = (_description, _power, _devices, _counts, _work, _ceilings, _teams, _samples)
