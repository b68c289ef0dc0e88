"""What a run was, and what a reader must know before trusting its figures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.figure import Figure, Unavailable, Value
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.window import RunInWindow
from pyxphi.log.tables.processes import PROBLEM_NOTES, PROCESSES
from pyxphi.log.tables.regions import EVENTS, PAUSES

LOOP = "loop"  # the region over which a program's `atom_steps` are counted

_NO_ATOM_STEPS = Unavailable(
    f"the run has no metadata atom_steps with a finished region {LOOP!r}",
    "this figure is for CoMD and programs like it",
)


@dataclass(frozen=True)
class ChildProcesses:
    """The processes that the ranks have started: workers, helpers, or the recorded command."""

    count: int
    cpu_s: float  # in the whole run


@dataclass(frozen=True)
class Overview:
    """A run's size, window and state. docs/json.md explains the fields."""

    ranks: int
    ranks_read: int
    nodes: int
    region: str | None
    window_s: float
    mpi_setup_s: float
    complete: bool
    still_running: bool
    dropped_events: int
    dropped_rows: Mapping[str, int]
    caveats: list[Note]
    metadata: Mapping[str, object]
    atom_steps: Figure
    atoms_per_us: Figure
    instrumenting_cost_s: float | None
    child_processes: ChildProcesses | None


def overview_of(run: RunInWindow) -> Overview:
    logs, metadata = run.logs, user_metadata(run.logs)
    loop_us = _loop_us(run)
    steps = metadata.get("atom_steps")
    is_known = loop_us and isinstance(steps, int | float) and steps > 0
    atom_steps = Value(steps) if isinstance(steps, int | float) and is_known else _NO_ATOM_STEPS
    return Overview(
        ranks=logs.size,
        ranks_read=len(logs.ranks),
        nodes=len(logs.nodes),
        region=run.window.region,
        window_s=run.window.length_s,
        mpi_setup_s=sum(end_ns - start_ns for start_ns, end_ns in logs.setup.spans) / NS_PER_S,
        complete=logs.complete,
        still_running=bool(logs.running),
        dropped_events=logs.dropped_rows.get(EVENTS.name, 0),
        dropped_rows=logs.dropped_rows,
        caveats=list(caveats(logs)),
        metadata=metadata,
        atom_steps=atom_steps,
        atoms_per_us=atom_steps / loop_us,
        instrumenting_cost_s=_instrumenting_cost_s(run),
        child_processes=_child_processes(logs),
    )


def user_metadata(logs: RunLogs) -> dict[str, object]:
    """Returns what the program gave to `pyxphi.metadata`; where ranks differ, the lowest rank's."""
    merged: dict[str, object] = {}
    for rank in reversed(logs.ranks):
        merged.update(rank.log.attrs("metadata"))
    return merged


def _loop_us(run: RunInWindow) -> float:
    """Returns the mean rank's time in the main loop, or 0 unless all ranks finished it."""
    if not run.logs.complete or run.logs.failures:
        return 0.0
    is_loop, total_ns = run.paths.named(LOOP) & ~run.paths.recursive, 0
    for rank in run.ranks if is_loop.any() else ():
        own = is_loop[run.merged_path_of[rank.number]]
        if rank.program_times.open_calls[own].any():
            return 0.0
        total_ns += int(rank.program_times.total_ns[own].sum())
    return total_ns / len(run.ranks) / 1000


def _instrumenting_cost_s(run: RunInWindow) -> float | None:
    """Returns the calls of all ranks times what an empty region cost on the machine that ran."""
    costs_ns = [rank.log.attrs().get("region_cost_ns") for rank in run.ranks]
    known_ns = [float(cost_ns) for cost_ns in costs_ns if cost_ns is not None]
    if len(known_ns) < len(costs_ns):
        return None
    calls = sum(int(rank.times.calls.sum()) for rank in run.ranks)
    return calls * sum(known_ns) / len(known_ns) / NS_PER_S


def caveats(logs: RunLogs) -> Iterator[Note]:
    """Yields what casts doubt on all of a run's figures, the gravest first."""
    yield from (note(Code.BAD_FILE, problem=problem) for problem in logs.problems)
    if len(logs.ranks) < logs.size:
        yield note(Code.RANKS_MISSING, read=len(logs.ranks), size=logs.size)
    unfinished = {rank.number for rank in logs.ranks if not rank.is_complete}
    if killed := unfinished - logs.running:
        yield note(Code.KILLED, ranks=sorted(killed))
    if logs.running:
        yield note(Code.STILL_RUNNING, ranks=sorted(logs.running))
    for failure, ranks in logs.failures.items():
        yield note(Code.FAILED, ranks=ranks, failure=failure)
    launch_problems = (rank.log.attrs().get("launch_problem") for rank in logs.ranks)
    if problem := next(filter(None, launch_problems), None):
        yield note(Code.WRONG_LAUNCHER, problem=problem)
    yield from _recording_problems(logs)
    for table, count in logs.dropped_rows.items():
        code = Code.REGIONS_DROPPED if table == EVENTS.name else Code.ROWS_DROPPED
        yield note(code, count=count, table=table)
    if any(rank.log.length(PAUSES.name) for rank in logs.ranks):
        yield note(Code.PAUSED)
    if logs.alignment.error_ns is None:
        yield note(Code.WALL_CLOCKS)
    elif logs.alignment.method == "first exchange":
        yield note(Code.DRIFT_UNCORRECTED)


def _recording_problems(logs: RunLogs) -> Iterator[Note]:
    ranks_by_problem: dict[str, set[int]] = defaultdict(set)
    for rank in logs.ranks:
        for noted in rank.log.notes(PROBLEM_NOTES):
            ranks_by_problem[noted["text"]].add(rank.number)
    for problem, ranks in sorted(ranks_by_problem.items()):
        yield note(Code.RECORDING_PROBLEM, ranks=sorted(ranks), problem=problem)


def _child_processes(logs: RunLogs) -> ChildProcesses | None:
    by_rank = list(logs.map_reading(PROCESSES)(_cpu_ns_of_children, logs.ranks))
    count = sum(count for count, _ in by_rank)
    return ChildProcesses(count, sum(ns for _, ns in by_rank) / NS_PER_S) if count else None


def _cpu_ns_of_children(rank: AlignedRank) -> tuple[int, int]:
    """Returns how many there were, and their CPU time. An id may have been used again."""
    cpu_ns: dict[tuple[int, int], int] = {}
    for rows in rank.log.batches(PROCESSES.name):
        for process_id, start_ns, own_ns in rows[["process_id", "start_ns", "cpu_ns"]].tolist():
            cpu_ns[process_id, start_ns] = own_ns
    return len(cpu_ns), sum(cpu_ns.values())
