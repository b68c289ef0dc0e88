"""A run's logs on one time axis."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pyxphi.analysis.clocks import Alignment, Clock, align_clocks
from pyxphi.errors import LogError
from pyxphi.log.folder import log_path, present_ranks
from pyxphi.log.reader import DamagedLogError, RankLog, Rows, open_rank
from pyxphi.log.tables.regions import EVENTS

_MOST_NAMED_FILES = 10
_Result = TypeVar("_Result")


@dataclass(eq=False)
class _Caching:
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def cached(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        if key not in self.cache:
            self.cache[key] = compute()
        result: _Result = self.cache[key]
        return result


@dataclass(eq=False)
class AlignedRank(_Caching):
    log: RankLog
    number: int
    clock: Clock

    @property
    def node(self) -> str:
        return str(self.log.attrs()["node"])

    @property
    def begin_ns(self) -> int:
        return self.align(int(self.log.attrs()["begin_ns"]))

    @property
    def end_ns(self) -> int:
        return self.align(int(self.log.attrs()["end_ns"]))

    def align(self, time_ns: int) -> int:
        return self.clock.align(time_ns)

    def events(self) -> Iterator[Rows]:
        return self.batches(EVENTS.name)

    def batches(self, table: str) -> Iterator[Rows]:
        for rows in self.log.batches(table):
            yield self._aligned(table, rows)

    def read(self, table: str, start: int = 0, stop: int | None = None) -> Rows:
        return self._aligned(table, self.log.read(table, start, stop))

    def _aligned(self, table: str, rows: Rows) -> Rows:
        for column in self.log.schemas[table].time_columns:
            self.clock.align_in_place(rows[column])
        return rows


@dataclass(eq=False)
class RunLogs(_Caching):
    folder: Path
    ranks: list[AlignedRank]  # those that could be read
    size: int  # the ranks that ran
    alignment: Alignment
    problems: list[str]  # names each file that is missing or damaged

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(rank.node for rank in self.ranks))

    @property
    def complete(self) -> bool:
        """Every rank's log is there, and none was cut short."""
        return len(self.ranks) == self.size and all(
            rank.log.attrs().get("complete") for rank in self.ranks
        )

    def without(self, damage: DamagedLogError) -> "RunLogs":
        """The run less a file whose damage came to light while it was being read."""
        logs = {
            rank.number: rank.log for rank in self.ranks if rank.log.path.stem != damage.path.stem
        }
        if len(logs) == len(self.ranks):
            raise damage
        return _assemble(self.folder, logs, self.size, [*self.problems, str(damage)])


def open_run(folder: str | os.PathLike[str]) -> RunLogs:
    """Ranks that cannot be read are named in `problems`; LogError if none can."""
    folder = Path(folder).absolute()
    present = present_ranks(folder)
    logs: dict[int, RankLog] = {}
    problems = []
    for number in present:
        try:
            logs[number] = open_rank(folder, number)
        except DamagedLogError as error:
            problems.append(str(error))
    problems += _remove_strangers(logs)
    size = max((int(log.attrs()["size"]) for log in logs.values()), default=0)
    problems += _missing_files(folder, sorted(set(range(size)).difference(present)))
    for number, log in logs.items():
        if ring_folder := log.attrs().get("unreachable_ring_folder"):
            node = log.attrs()["node"]
            problems.append(f"rank {number}'s newest rows are on {node}, in {ring_folder}")
        elif log.path != log_path(folder, number) and not log_path(folder, number).exists():
            problems.append(f"{log_path(folder, number).name} is missing; its journal was read")
    return _assemble(folder, logs, size, problems)


def on_readable_ranks(logs: RunLogs, analyse: Callable[[RunLogs], _Result]) -> _Result:
    """Damage deep inside a file shows only when it is read; then start again without that file."""
    while True:
        try:
            return analyse(logs)
        except DamagedLogError as damage:
            logs = logs.without(damage)


def _remove_strangers(logs: dict[int, RankLog]) -> list[str]:
    """Files that were copied in from another run or rank would give plausible, wrong sums."""
    run_ids = Counter(log.attrs().get("run_id") for log in logs.values() if "rank" in log.attrs())
    run_id = run_ids.most_common(1)[0][0] if run_ids else None
    problems = []
    for number, log in list(logs.items()):
        attributes = log.attrs()
        if "rank" not in attributes:
            problems.append(f"{log.path.name} ended before anything was recorded")
        elif attributes["rank"] != number or attributes.get("run_id") != run_id:
            problems.append(f"{log.path.name} belongs to another run or rank")
        else:
            continue
        del logs[number]
    return problems


def _missing_files(folder: Path, numbers: Sequence[int]) -> list[str]:
    problems = [f"{log_path(folder, n).name} is missing" for n in numbers[:_MOST_NAMED_FILES]]
    if len(numbers) > _MOST_NAMED_FILES:
        problems.append(f"{len(numbers) - _MOST_NAMED_FILES} more rank files are missing")
    return problems


def _assemble(folder: Path, logs: dict[int, RankLog], size: int, problems: list[str]) -> RunLogs:
    if not logs:
        raise LogError(f"no log in {folder} can be read: {'; '.join(problems[:_MOST_NAMED_FILES])}")
    alignment = align_clocks(list(logs.values()))
    ranks = [
        AlignedRank(log, number, clock)
        for (number, log), clock in zip(logs.items(), alignment.clocks, strict=True)
    ]
    return RunLogs(folder, ranks, size, alignment, problems)
