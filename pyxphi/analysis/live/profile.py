"""The last minute's time by region, or by sampled function, over all ranks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.figure import Quality, Value
from pyxphi.analysis.samples.stacks import NO_SYMBOL, Stacks
from pyxphi.analysis.spans import Spans
from pyxphi.log.contents import CallPaths, Rows

_BIN_NS, _BINS = 5 * 10**9, 12


@dataclass(frozen=True)
class Profile:
    """Shares of self time, the largest first. Those of several threads may add up to over 1."""

    shares: dict[str, Value]
    length_s: float  # how much of the last minute was read, as the mean over the ranks
    ranks: int


@dataclass
class _Bin:
    amounts: Counter[str] = field(default_factory=Counter)
    whole: int = 0  # what the amounts are shares of
    read_ns: int = 0
    ranks: set[int] = field(default_factory=set)
    has_gap: bool = False


@dataclass(frozen=True)
class Stretch:
    """One rank's time between two looks, on its own clock."""

    rank: int
    begin_ns: int  # of its program, from which the bins are counted
    start_ns: int
    read_from_ns: int  # all rows are at hand from then on
    end_ns: int


class LastMinute:
    """Sums in bins of a few seconds, of which the oldest are forgotten."""

    def __init__(self) -> None:
        self._bins: dict[int, _Bin] = defaultdict(_Bin)

    def add_regions(self, stretch: Stretch, paths: CallPaths, *all_events: Rows) -> None:
        """Time that went unread is taken to be like the rest, so that all ranks weigh the same."""
        for own, start_ns, end_ns in self._parts(stretch):
            is_read = start_ns >= stretch.read_from_ns
            edges_ns = (start_ns, end_ns) if is_read else (stretch.read_from_ns, stretch.end_ns)
            if edges_ns[1] <= edges_ns[0]:
                continue
            sums, part = np.zeros((len(paths), 3), np.int64), Spans(*np.array(edges_ns)[:, None])
            for events in all_events:
                _loops.add_path_sums(events, part, sums)
            self_ns = sums[:, 2] - np.bincount(paths.parent, sums[:, 2], len(paths))
            scale = (end_ns - start_ns) / (edges_ns[1] - edges_ns[0])
            own.whole += end_ns - start_ns
            for name, time_ns in zip(paths.name[1:], self_ns[1:].tolist(), strict=True):
                if time_ns > 0:
                    own.amounts[name] += int(scale * time_ns)

    def add_samples(self, stretch: Stretch, stacks: Stacks, hits: Rows) -> None:
        """Samples reach the log some time after they are taken, so all that are new count."""
        times_ns = hits["time_ns"].clip(stretch.start_ns + 1, stretch.end_ns)
        for own, start_ns, end_ns in self._parts(stretch):
            inside = hits[(times_ns > start_ns) & (times_ns <= end_ns)]
            for stack, weight in stacks.weights(inside).items() if len(inside) else ():
                place = stack[-1].function
                is_named = place.function != NO_SYMBOL or not place.file
                own.amounts[place.function if is_named else f"({place.file_name})"] += weight
                own.whole += weight

    def profile(self, quality: int = Quality.MEASURED) -> Profile | None:
        """Returns None if the last minute has nothing to show."""
        bins = self._bins.values()
        if not (amounts := sum((each.amounts for each in bins), Counter[str]())):
            return None
        whole, ranks = (
            sum(it.whole for it in bins),
            len(set[int]().union(*(it.ranks for it in bins))),
        )
        quality |= Quality.ESTIMATED * any(each.has_gap for each in bins)
        shares = {name: Value(amount / whole, quality) for name, amount in amounts.most_common()}
        return Profile(shares, sum(each.read_ns for each in bins) / ranks / NS_PER_S, ranks)

    def _parts(self, stretch: Stretch) -> Iterator[tuple[_Bin, int, int]]:
        """Yields the bins that a stretch falls into, each with its part of it."""
        if stretch.end_ns <= stretch.start_ns:
            return
        last = (stretch.end_ns - 1 - stretch.begin_ns) // _BIN_NS
        oldest = max([last, *self._bins]) - _BINS + 1
        for number in [number for number in self._bins if number < oldest]:
            del self._bins[number]
        first = (stretch.start_ns - stretch.begin_ns) // _BIN_NS
        for number in range(max(first, oldest), last + 1):
            edge_ns, own = stretch.begin_ns + number * _BIN_NS, self._bins[number]
            start_ns, end_ns = (
                max(edge_ns, stretch.start_ns),
                min(edge_ns + _BIN_NS, stretch.end_ns),
            )
            own.has_gap |= start_ns < stretch.read_from_ns
            own.read_ns += max(end_ns - max(start_ns, stretch.read_from_ns), 0)
            own.ranks.add(stretch.rank)
            yield own, start_ns, end_ns
