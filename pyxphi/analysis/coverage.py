"""The time that many overlapping sets cover together, in bounded memory."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from pyxphi.analysis.scratch import scratch_array
from pyxphi.analysis.spans import Spans, Times

_INTERVALS_PER_MARK = 1024
_MARKS_PER_SLAB = 512


class Coverage:
    """Keeps sets under keys, with at most `capacity` intervals in all."""

    def __init__(self, capacity: int) -> None:
        self._free = scratch_array(2 * capacity, np.int64).reshape(2, -1)
        self._sets: dict[Hashable, list[Spans]] = defaultdict(list)
        self._marks_ns: dict[Hashable, list[Times]] = defaultdict(list)

    def add(self, key: Hashable, spans: Spans) -> None:
        if not (count := len(spans.starts_ns)):
            return
        kept, self._free = self._free[:, :count], self._free[:, count:]
        kept[0], kept[1] = spans.starts_ns, spans.ends_ns
        self._sets[key].append(Spans(kept[0], kept[1]))
        self._marks_ns[key].append(spans.starts_ns[::_INTERVALS_PER_MARK].copy())

    def length_ns(self, keys: Iterable[Hashable], within: Spans) -> int:
        """How much of `within` the sets under any of `keys` cover."""
        slabs = self._slabs([key for key in keys if key in self._sets])
        return sum(int(within.overlap_ns(slab.starts_ns, slab.ends_ns).sum()) for slab in slabs)

    def _slabs(self, keys: list[Hashable]) -> Iterator[Spans]:
        """The union, cut into stretches of time that hold about equally many intervals."""
        if not keys:
            return
        marks_ns = np.sort(np.concatenate([m for key in keys for m in self._marks_ns[key]]))
        edges_ns = np.append(np.unique(marks_ns[::_MARKS_PER_SLAB]), np.iinfo(np.int64).max)
        pieces: list[list[Spans]] = [[] for _ in edges_ns[1:]]
        for spans in (each for key in keys for each in self._sets[key]):
            firsts = spans.ends_ns.searchsorted(edges_ns[:-1], side="right")
            stops = spans.starts_ns.searchsorted(edges_ns[1:])
            for slab in np.flatnonzero(firsts < stops).tolist():
                part = slice(firsts[slab], stops[slab])
                pieces[slab].append(Spans(spans.starts_ns[part], spans.ends_ns[part]))
        for slab, parts in enumerate(pieces):
            yield Spans.union(*parts) & Spans(edges_ns[slab : slab + 1], edges_ns[slab + 1 :][:1])
