"""A job as it is now: its ranks' places, its nodes' power and energy, and its last minute."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.energy.lacks import lacks_of, missing_ranks
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, total
from pyxphi.analysis.live.node_meter import STILL_READING, NodeMeter, with_whole_log
from pyxphi.analysis.live.places import Group, State, grouped
from pyxphi.analysis.live.profile import LastMinute, Profile
from pyxphi.analysis.live.rank_watch import RankWatch
from pyxphi.analysis.logs import RunLogs, open_run
from pyxphi.analysis.mpi.setup import Setup, Span, Startup, common_setup, rank_setup
from pyxphi.analysis.mpi.trace import may_call_mpi
from pyxphi.analysis.notes import Note
from pyxphi.analysis.rank import AlignedRank
from pyxphi.analysis.samples.stacks import FunctionNames
from pyxphi.analysis.window import Window, whole_program
from pyxphi.errors import LogError
from pyxphi.log.contents import DamagedLogError, RankLog, Rows
from pyxphi.log.journal_tail import ReplacedError
from pyxphi.log.tables.mpi import MPI_CALLS

_ENDED = (State.FINISHED, State.FAILED, State.KILLED)
_NOT_RUNNING = Unavailable("no rank there is seen to run")
_HIDDEN = Unavailable("the rings are on the node", "run `pyxphi top` there, or omit --ring-dir")
_MISSING_RANKS = Unavailable("a missing rank may hold a node's power")

Task = Callable[[], None]


@dataclass(frozen=True)
class Node:
    name: str
    power_w: Figure
    energy_j: Figure
    age_s: float | None  # of its oldest data; None once all its ranks have ended


@dataclass(frozen=True)
class Job:
    folder: Path
    size: int
    states: dict[State, int]  # how many ranks are in each
    elapsed_s: float
    age_s: float | None  # of the oldest data of a rank that has not ended
    still_s: float | None  # since a running rank last began or ended a region or an MPI call
    groups: list[Group]
    nodes: list[Node]
    power_w: Figure
    energy_j: Figure
    lacks: list[Note]  # what makes those two lower than the truth
    regions: Profile | None
    functions: Profile | None
    untraced: Unavailable | None
    dropped_rows: int
    problems: list[str]

    @property
    def has_ended(self) -> bool:
        return sum(self.states.get(state, 0) for state in _ENDED) == self.size


class JobWatch:
    """`look` reads what is new, `backlog` what the joules need of the past, and `job` sums up."""

    def __init__(self, folder: Path, names_in: FunctionNames = lambda *_: {}) -> None:
        self._folder, self._names_in = folder, names_in
        self._start_over()

    def _start_over(self) -> None:
        self._logs: RunLogs | None = None
        self._ranks: dict[int, RankWatch] = {}
        self._meters: dict[str, NodeMeter] = defaultdict(NodeMeter)
        self._setups: dict[int, tuple[object, tuple[Startup | None, Span | None]]] = {}
        self._regions, self._samples = LastMinute(), LastMinute()
        self._window: Window | None = None
        self._damage: Unavailable | None = None

    def look(self) -> None:
        """Raises LogError while the folder holds no log that can be read."""
        self._window = None
        try:
            self._logs = open_run(self._folder, open_=self._look_at_rank)
        except ReplacedError:  # as when MPI has renumbered the ranks
            self._start_over()
            self.look()
        except LogError:
            self._start_over()
            raise

    def backlog(self) -> Iterator[None]:
        """Does one short task for each item that is taken. Looks may come in between."""
        self._damage = None
        for task in self._tasks():
            try:
                task()
            except DamagedLogError as damage:
                self._damage = Unavailable(str(damage))
            yield

    def job(self) -> Job | None:
        """Returns the job as the last look saw it, or None if that failed."""
        if (logs := self._logs) is None:
            return None
        ranks = [self._ranks[rank.number] for rank in logs.ranks]
        window = self._window_of(logs) or whole_program(logs, Setup([], []))
        metered = [self._node(logs, name, window) for name in logs.nodes]
        nodes = [node for node, _ in metered]
        is_missing = bool(missing_ranks(logs))
        running = [rank for rank in ranks if rank.state is State.RUNNING]
        reasons = (rank.untraced for rank in ranks if rank.untraced is not None)
        return Job(
            folder=self._folder,
            size=logs.size,
            states=dict(Counter(rank.state for rank in ranks)),
            elapsed_s=max(rank.end_ns for rank in logs.ranks) / NS_PER_S,
            age_s=max((it.age_s for it in nodes if it.age_s is not None), default=None),
            still_s=min((rank.still_s for rank in running), default=None),
            groups=grouped((rank.number, rank.state, rank.places) for rank in ranks),
            nodes=nodes,
            power_w=_MISSING_RANKS if is_missing else total(node.power_w for node in nodes),
            energy_j=_MISSING_RANKS if is_missing else total(node.energy_j for node in nodes),
            lacks=[lack for _, lacks in metered for lack in lacks],
            regions=self._regions.profile(),
            functions=self._samples.profile(Quality.ESTIMATED),
            untraced=next(reasons, None) if may_call_mpi(logs) else None,
            dropped_rows=sum(logs.dropped_rows.values()),
            problems=logs.problems,
        )

    def _look_at_rank(self, folder: Path, number: int) -> tuple[RankLog, Rows]:
        if number not in self._ranks:
            self._ranks[number] = RankWatch(folder, number)
        rank = self._ranks[number]
        rank.look(self._regions, self._samples, self._names_in)
        return rank.log, rank.clock_offsets

    def _node(self, logs: RunLogs, name: str, window: Window) -> tuple[Node, list[Note]]:
        ranks = logs.nodes[name]
        watches = [self._ranks[rank.number] for rank in ranks]
        states = {watch.state for watch in watches}
        # Nodes are read one after another, so a running one is not expected to be any further.
        pairs = zip(ranks, watches, strict=True)
        ends_ns = (rank.align(it.now_ns) for rank, it in pairs if it.state is State.RUNNING)
        now_ns = min(ends_ns, default=int(window.ends_ns[-1]))
        reading = self._meters[name].read(self._with_power_rows(ranks), window, now_ns)
        if State.HIDDEN in states:
            return Node(name, _HIDDEN, _HIDDEN, None), []
        # The node by itself lacks no ranks, unless the job does.
        own_logs = replace(logs, ranks=ranks, size=0 if len(logs.ranks) == logs.size else logs.size)
        devices = [watch.devices for watch in watches]
        lacks = [lack for lack, _ in lacks_of(own_logs, reading.sensors, devices)]
        quality = Value(1, Quality.PARTIAL * bool(lacks))
        energy_j = reading.energy_j if self._window else STILL_READING
        if energy_j is STILL_READING and self._damage is not None:
            energy_j = self._damage
        power_w = reading.power_w if State.RUNNING in states else _NOT_RUNNING
        age_s = max((watch.age_s for watch in watches if watch.state not in _ENDED), default=None)
        return Node(name, power_w * quality, energy_j * quality, age_s), lacks

    def _with_power_rows(self, ranks: list[AlignedRank]) -> list[AlignedRank]:
        return [
            AlignedRank(self._ranks[it.number].power_rows, it.number, it.clock, it.node)
            for it in ranks
        ]

    def _window_of(self, logs: RunLogs) -> Window | None:
        """Returns the report's window, or None until it is known when each rank started MPI."""
        if self._window is None and not any(map(self._lacks_setup, logs.ranks)):
            setups = [self._setups.get(rank.number, (None, (None, None)))[1] for rank in logs.ranks]
            self._window = whole_program(logs, common_setup(logs.ranks, setups))
        return self._window

    def _lacks_setup(self, rank: AlignedRank) -> bool:
        return self._setups.get(rank.number, (None,))[0] != _setup_basis(rank)

    def _read_setup(self, rank: AlignedRank) -> None:
        self._setups[rank.number] = _setup_basis(rank), rank_setup(with_whole_log(rank))

    def _tasks(self) -> Iterator[Task]:
        for rank in self._logs.ranks if self._logs else ():
            if self._lacks_setup(rank):
                yield partial(self._read_setup, rank)
        for name in self._logs.nodes if self._logs else ():
            # A look may have come in between, so each task is chosen just before it is done.
            for _ in self._sensor_tasks(name):
                yield from self._sensor_tasks(name)[:1]

    def _sensor_tasks(self, node: str) -> list[Task]:
        if not ((logs := self._logs) and node in logs.nodes and (window := self._window_of(logs))):
            return []
        return list(self._meters[node].backlog(self._with_power_rows(logs.nodes[node]), window))


def _setup_basis(rank: AlignedRank) -> object:
    """Returns all that a rank's setup depends on, or None if it has made no MPI call."""
    calls = min(rank.log.length(MPI_CALLS.name), 2)
    return (calls, rank.is_complete, rank.clock, rank.begin_ns) if calls else None
