"""The sampled profile: shares by function and by source line, and annotated listings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.figure import Unavailable
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.window import RankInWindow, RunInWindow
from pyxphi.log.tables import samples as tables
from pyxphi.log.tables.samples import GROUP, HITS, decode_text, is_interpreter

CPU_CLOCK = "cpu-clock"
NO_SYMBOL = "(no symbol)"
LISTED_SHARE = 0.005  # lines below it appear in a listing only as neighbours

_MOST_ROWS = 500
_NEIGHBOURS = 2
_LEAST_COVERAGE = 0.85
_NOT_SAMPLED = Unavailable("the run was not sampled", "record with --sample")
_NO_SAMPLES = Unavailable("no sample fell in the window", "run for longer, or raise --sample-hz")


class Place(NamedTuple):
    """A function (line 0) or one of its lines. A native function's `file` is its library."""

    language: str
    file: str
    function: str
    line: int = 0


@dataclass(frozen=True)
class Share:
    """A place's fraction of all ranks' samples: its own, and with what its Python frame called."""

    place: Place
    text: str | None
    self_share: float
    total_share: float


@dataclass(frozen=True)
class FileListing:
    """A file's hot lines among their neighbours."""

    file: str
    self_share: float
    lines: list[Share]


@dataclass(frozen=True)
class SampledProfile:
    """The samples' shares by function and by line. docs/sampling.md explains the fields."""

    event: str | None
    samples: int | None
    cpu_s: float | None
    kernel_share: float | None
    count: int | None
    share_without_line: float | None
    why_empty: Unavailable | None
    caveats: list[Note]
    functions: list[Share]
    lines: list[Share]
    listings: list[FileListing]


class _Stack(NamedTuple):
    """Where a sample fell."""

    frames: tuple[Place, ...]  # Python's, the innermost first
    native_function: Place | None  # None where the sample belongs to the Python frame
    native_line: Place | None


class _RankSamples(NamedTuple):
    weights: Counter[_Stack]
    samples: int
    kernel_weight: int
    whole_run_weight: int


def sampled_profile(run: RunInWindow) -> SampledProfile:
    described = [rank.log.attrs(GROUP) for rank in run.ranks]
    events = Counter(
        attrs["event"] for attrs in described if "event" in attrs and "reason" not in attrs
    )
    event = max(sorted(events), key=events.__getitem__, default=None)
    ranks = [rank for rank in run.ranks if event and rank.log.attrs(GROUP).get("event") == event]
    by_rank = list(run.logs.map(_rank_samples, ranks))
    weights: Counter[_Stack] = Counter()
    sources: dict[str, dict[int, str]] = defaultdict(dict)
    for rank, own in zip(ranks, by_rank, strict=True):
        weights.update(own.weights)
        for source in rank.log.notes(tables.SOURCE_NOTES):
            sources[source["file"]].update(source["lines"])
    weight, kernel_weight = weights.total(), sum(own.kernel_weight for own in by_rank)
    lines = _shares(weights, sources, by_line=True)
    refusals = (Unavailable(it["reason"], it["remedy"]) for it in described if "reason" in it)
    return SampledProfile(
        event=event,
        samples=sum(own.samples for own in by_rank) if ranks else None,
        cpu_s=weight / NS_PER_S if weight and event == CPU_CLOCK else None,
        kernel_share=kernel_weight / weight if kernel_weight else None,
        count=weight if weight and event != CPU_CLOCK else None,
        share_without_line=max(0, 1 - sum(it.self_share for it in lines)) if weight else None,
        why_empty=None if weight else _NO_SAMPLES if ranks else next(refusals, _NOT_SAMPLED),
        caveats=list(_caveats(run, ranks, by_rank)) if ranks else [],
        functions=_hottest(_shares(weights, sources, by_line=False)),
        lines=_hottest(lines),
        listings=_listings(lines, sources),
    )


def _rank_samples(rank: RankInWindow) -> _RankSamples:
    by_site: Counter[tuple[int, int, int]] = Counter()
    count = kernel_weight = whole_run_weight = 0
    for hits in rank.batches(HITS.name):
        whole_run_weight += int(hits["weight"].sum())
        hits = hits[rank.window.contains(hits["time_ns"])]
        count += len(hits)
        kernel_weight += int(hits["weight"][hits["flags"] & tables.HIT_IN_KERNEL > 0].sum())
        columns = [hits[name] for name in ("stack", "library", "offset")]
        order = np.lexsort(columns)
        sites = np.column_stack(columns)[order]
        firsts = np.flatnonzero(np.r_[True, (sites[1:] != sites[:-1]).any(axis=1)][: len(sites)])
        sums = np.add.reduceat(hits["weight"][order], firsts).tolist()
        by_site.update(dict(zip(map(tuple, sites[firsts].tolist()), sums, strict=True)))
    weights: Counter[_Stack] = Counter()
    symbols = _Symbols(rank)
    for site, weight in by_site.items():
        weights[symbols.stack(*site)] += weight
    return _RankSamples(weights, count, kernel_weight, whole_run_weight)


class _Symbols:
    """Spells out one rank's numbers for stacks and native places."""

    def __init__(self, rank: AlignedRank) -> None:
        attrs = rank.log.attrs(GROUP)
        self._interpreter = attrs.get("interpreter", "")
        self._launcher = f"{attrs.get('own_folder')}/recording/program.py"
        self._texts = b"".join(rows.tobytes() for rows in rank.batches(tables.TEXTS.name))
        self._symbols = {
            (of_library["library"], offset): (function, file, line)
            for of_library in rank.log.notes(tables.SYMBOL_NOTES)
            for offset, function, file, line in of_library["places"]
        }
        self._frames: dict[int, tuple[Place, ...]] = {}
        for rows in rank.batches(tables.STACKS.name):
            for stack, parent, file, function, line in rows.tolist():
                frame = Place("python", self._text(file), self._text(function), line)
                self._frames[stack] = self._pushed(frame, self._frames.get(parent, ()))

    def stack(self, stack: int, library_id: int, offset: int) -> _Stack:
        frames, library = self._frames.get(stack, ()), self._text(library_id)
        if frames and (not library or is_interpreter(library, self._interpreter)):
            return _Stack(frames, None, None)
        name, file, line = self._symbols.get((library, offset), (None, "", 0))
        function = Place("native", library, name or NO_SYMBOL)
        return _Stack(frames, function, function._replace(file=file, line=line) if file else None)

    def _pushed(self, frame: Place, callers: tuple[Place, ...]) -> tuple[Place, ...]:
        """Adds a frame, unless it is one through which `pyxphi record` started the program."""
        if frame.file == self._launcher or (frame.file == "<frozen runpy>" and not callers):
            return ()
        return (frame, *callers)

    def _text(self, start: int) -> str:
        return decode_text(self._texts[start : max(self._texts.find(b"\0", start), start)])


def _shares(
    weights: Counter[_Stack], sources: Mapping[str, Mapping[int, str]], by_line: bool
) -> list[Share]:
    """Returns every function's or line's shares, the largest own one first.

    A line is one row, even if it runs in several functions: as a generator, a lambda, or inlined.
    It is named for the function that is on the stack most, which is the one that holds the others.
    """
    own: Counter[Place] = Counter()
    total: Counter[Place] = Counter()
    functions: dict[Place, Counter[str]] = defaultdict(Counter)
    for stack, weight in weights.items():
        native = stack.native_line if by_line else stack.native_function
        places = [native, *stack.frames] if native else stack.frames
        keys = [it._replace(function="") if by_line else it._replace(line=0) for it in places]
        own.update(dict.fromkeys(keys[:1], weight))
        for key, place in dict(zip(keys, places, strict=True)).items():
            total[key] += weight
            functions[key][place.function] += weight
    everything = weights.total() or 1
    return [
        Share(
            key._replace(function=max(sorted(functions[key]), key=functions[key].__getitem__)),
            sources.get(key.file, {}).get(key.line),
            own[key] / everything,
            total[key] / everything,
        )
        for key in sorted(total, key=lambda key: (-own[key], -total[key], key))
    ]


def _hottest(shares: list[Share]) -> list[Share]:
    by_total = sorted(shares, key=lambda share: -share.total_share)
    kept = {*shares[:_MOST_ROWS], *by_total[:_MOST_ROWS]}
    return [share for share in shares if share in kept]


def _listings(lines: list[Share], sources: Mapping[str, Mapping[int, str]]) -> list[FileListing]:
    """Returns a listing for each file that has hot lines, the costliest file first."""
    by_file: dict[str, dict[int, Share]] = defaultdict(dict)
    for share in lines:
        by_file[share.place.file][share.place.line] = share
    listings = []
    for file, by_line in by_file.items():
        hot = [number for number, share in by_line.items() if share.total_share >= LISTED_SHARE]
        near = {number + step for number in hot for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
        listed = [
            by_line.get(number) or Share(Place("", file, "", number), text, 0, 0)
            for number, text in sorted(sources.get(file, {}).items())
            if number in near
        ]
        if listed:
            listings.append(
                FileListing(file, sum(it.self_share for it in by_line.values()), listed)
            )
    return sorted(listings, key=lambda listing: -listing.self_share)


def _caveats(
    run: RunInWindow, ranks: Sequence[RankInWindow], by_rank: Sequence[_RankSamples]
) -> Iterator[Note]:
    described = [rank.log.attrs(GROUP) for rank in ranks]
    for problem in dict.fromkeys(text for attrs in described for text in attrs.get("problems", ())):
        yield note(Code.SAMPLER_PROBLEM, problem=problem)
    if len(ranks) < len(run.ranks):
        yield note(Code.FEW_RANKS_SAMPLED, sampled=len(ranks), size=len(run.ranks))
    has_ended = all("process_cpu_ns" in attrs for attrs in described)
    # The first release stored the symbols whenever it came to its end, and did not say so.
    if not all(attrs.get("has_symbols", "process_cpu_ns" in attrs) for attrs in described):
        yield note(Code.NO_SYMBOLS)
    if has_ended and described[0]["event"] == CPU_CLOCK:
        cpu_ns = max(sum(attrs["process_cpu_ns"] for attrs in described), 1)
        if (coverage := sum(own.whole_run_weight for own in by_rank) / cpu_ns) < _LEAST_COVERAGE:
            yield note(Code.LOW_COVERAGE, coverage=coverage)
