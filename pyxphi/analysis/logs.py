"""A run's logs on one time axis."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

from pyxphi.analysis.clocks import Alignment, align_clocks, clock_offsets
from pyxphi.analysis.machines import node_names
from pyxphi.analysis.mpi.setup import Setup, common_setup, rank_setup
from pyxphi.analysis.notes import some
from pyxphi.analysis.rank import AlignedRank as AlignedRank
from pyxphi.errors import InputError, LogError
from pyxphi.log.folder import log_path, present_ranks, side_runs
from pyxphi.log.journal_notes import NOT_BEGUN
from pyxphi.log.reader import DamagedLogError, RankLog, Rows, open_rank
from pyxphi.log.recovery import was_running
from pyxphi.log.schema import Table

_MOST_NAMED_FILES = 10
_Result = TypeVar("_Result")
Work: TypeAlias = Callable[[], object] | None
Opener: TypeAlias = Callable[[Path, int], tuple[RankLog, Rows]]


class Map(Protocol):
    """Works like the built-in `map`, but may call the function in other processes.

    So the function must change nothing, and it, its items and its results must pickle. If there
    are other processes, this one calls `meanwhile` while they begin, and then joins them.
    """

    def __call__(
        self, function: Callable[..., _Result], /, *items: Iterable[Any], meanwhile: Work = None
    ) -> Iterator[_Result]: ...


def map_here(
    function: Callable[..., _Result], /, *items: Iterable[Any], meanwhile: Work = None
) -> Iterator[_Result]:
    return map(function, *items)


@dataclass(frozen=True, eq=False)
class RunLogs:
    folder: Path
    ranks: list[AlignedRank]  # those that could be read
    size: int  # the ranks that ran
    alignment: Alignment
    problems: list[str]  # the error of each file that is missing or damaged
    map: Map  # does all work that is per rank or per node

    def map_reading(self, *tables: Table) -> Map:
        """Returns the `map` for work on some tables. Without rows, it is not worth sending away."""
        has_rows = any(rank.log.length(table.name) for table in tables for rank in self.ranks)
        return self.map if has_rows else map_here

    @cached_property
    def nodes(self) -> dict[str, list[AlignedRank]]:
        by_node = defaultdict(list)
        for rank in self.ranks:
            by_node[rank.node].append(rank)
        return dict(by_node)

    @property
    def identity(self) -> object:
        """What is the same for every name and copy of this run."""
        first = self.ranks[0].log.attrs()
        return first.get("run_id") or self.folder.resolve(), first["begin_ns"]

    @cached_property
    def complete(self) -> bool:
        """Whether every rank's log is there, and none was cut short."""
        return len(self.ranks) == self.size and all(rank.is_complete for rank in self.ranks)

    @cached_property
    def running(self) -> set[int]:
        """The ranks that were still recording when their logs were opened."""
        return {rank.number for rank in self.ranks if was_running(rank.log)}

    @cached_property
    def failures(self) -> dict[str, list[int]]:
        """The ranks on which the program ended with an error, by that error."""
        by_failure = defaultdict(list)
        for rank in self.ranks:
            if failure := rank.log.attrs().get("failure"):
                by_failure[failure].append(rank.number)
        return dict(by_failure)

    @cached_property
    def dropped_rows(self) -> dict[str, int]:
        """The rows that were lost, for each table that lost any."""
        dropped: Counter[str] = Counter()
        for rank in self.ranks:
            for table in rank.log.schemas:
                dropped[table] += rank.log.dropped_rows(table)
        return dict(sorted((+dropped).items()))

    @cached_property
    def setup(self) -> Setup:
        if not any(rank_setup(self.ranks[0])):  # then the others need not be read
            return Setup([], [])
        return common_setup(self.ranks, list(self.map(rank_setup, self.ranks)))

    def without(self, damage: DamagedLogError) -> "RunLogs":
        """Returns the run less a file whose damage came to light while it was being read."""
        kept = [rank for rank in self.ranks if rank.log.path.stem != damage.path.stem]
        if len(kept) == len(self.ranks):
            raise damage
        logs = {rank.number: (rank.log, clock_offsets(rank.log)) for rank in kept}
        return _assemble(self.folder, logs, self.size, [*self.problems, str(damage)], self.map)


def open_log(folder: Path, number: int) -> tuple[RankLog, Rows]:
    """Returns a rank's log and its clock's offsets."""
    log = open_rank(folder, number)
    return log, clock_offsets(log)


def open_run(
    folder: str | os.PathLike[str], map_: Map = map_here, open_: Opener = open_log
) -> RunLogs:
    """Opens every rank's log. Those that cannot be read are named in `problems`."""
    folder = Path(folder).absolute()
    present = present_ranks(folder)
    open_one = partial(_open_or_say_why, open_, folder)
    opened = dict(zip(present, map_(open_one, present), strict=True))
    problems = [each for each in opened.values() if isinstance(each, str)]
    logs = {number: each for number, each in opened.items() if not isinstance(each, str)}
    for number, problem in _foreign_logs({number: log for number, (log, _) in logs.items()}):
        problems.append(problem)
        del logs[number]
    size = max((int(log.attrs()["size"]) for log, _ in logs.values()), default=0)
    problems += _missing_files(folder, sorted(set(range(size)).difference(present)))
    for number, (log, _) in logs.items():
        if ring_folder := log.attrs().get("unreachable_ring_folder"):
            node = log.attrs()["node"]
            problems.append(f"rank {number}'s newest rows are on {node}, in {ring_folder}")
        elif log.path.suffix != ".h5" and not log_path(folder, number).exists():
            problems.append(f"{log_path(folder, number).name} is missing; its journal was read")
    if beside := side_runs(folder):
        problems.append(
            f"{some([each.name for each in beside])} in this folder ran at the same time, perhaps "
            "as ranks of this job under an unknown launcher, and are no part of these figures"
        )
    return _assemble(folder, logs, size, problems, map_)


def on_readable_ranks(logs: RunLogs, analyse: Callable[[RunLogs], _Result]) -> _Result:
    """Runs an analysis, and starts it again without any file that turns out to be damaged."""
    while True:
        try:
            return analyse(logs)
        except DamagedLogError as damage:
            logs = logs.without(damage)


def analyse_folder(
    folder: str | os.PathLike[str], analyse: Callable[[RunLogs], _Result], map_: Map = map_here
) -> _Result:
    """Opens and analyses one of several runs. An error in the input names its folder."""
    logs = open_run(folder, map_)
    try:
        return on_readable_ranks(logs, analyse)
    except InputError as error:
        raise InputError(f"in {os.fspath(folder)}, {error}") from None


def _open_or_say_why(open_: Opener, folder: Path, number: int) -> tuple[RankLog, Rows] | str:
    try:
        return open_(folder, number)
    except DamagedLogError as error:
        return str(error)


def _foreign_logs(logs: dict[int, RankLog]) -> Iterator[tuple[int, str]]:
    """Yields the files of other runs or ranks, which would give plausible, wrong sums."""
    run_ids = Counter(log.attrs().get("run_id") for log in logs.values() if "rank" in log.attrs())
    run_id = run_ids.most_common(1)[0][0] if run_ids else None
    for number, log in logs.items():
        if "rank" not in log.attrs():
            yield number, f"{log.path.name} is empty: {NOT_BEGUN}"
        elif log.attrs()["rank"] != number or log.attrs().get("run_id") != run_id:
            yield number, f"{log.path.name} belongs to another run or rank"


def _missing_files(folder: Path, numbers: Sequence[int]) -> list[str]:
    problems = [f"{log_path(folder, n).name} is missing" for n in numbers[:_MOST_NAMED_FILES]]
    if len(numbers) > _MOST_NAMED_FILES:
        problems.append(f"{len(numbers) - _MOST_NAMED_FILES} more rank files are missing")
    return problems


def _assemble(
    folder: Path, logs: dict[int, tuple[RankLog, Rows]], size: int, problems: list[str], map_: Map
) -> RunLogs:
    if not logs:
        raise LogError(f"no log in {folder} can be read: {'; '.join(problems[:_MOST_NAMED_FILES])}")
    alignment = align_clocks(list(logs.values()))
    opened = [log for log, _ in logs.values()]
    ranks = list(map(AlignedRank, opened, logs, alignment.clocks, node_names(opened)))
    return RunLogs(folder, ranks, size, alignment, problems, map_)
