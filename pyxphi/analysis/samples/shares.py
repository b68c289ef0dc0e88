"""The sampled profile: shares by function and by source line, and annotated listings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.figure import Unavailable
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.samples.of_run import RunSamples, self_weights
from pyxphi.analysis.samples.stacks import CPU_CLOCK, IN_MPI, CallPath, Place, Stack
from pyxphi.analysis.window import RunInWindow
from pyxphi.log.tables.samples import GROUP, SOURCE_NOTES

LISTED_SHARE = 0.005  # lines below it appear in a listing only as neighbours

_MOST_ROWS, _MOST_ROWS_OF_RANK = 500, 10
_NEIGHBOURS = 2
_LEAST_COVERAGE = 0.85
_NOT_SAMPLED = Unavailable("the run was not sampled", "record with --sample")
_NO_SAMPLES = Unavailable("no sample fell in the window", "run for longer, or raise --sample-hz")


@dataclass(frozen=True)
class Share:
    """A place's fraction of all ranks' samples: its own, and with all that it called."""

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
class CallSite:
    """Where an MPI function was called from. Without debug information, `line` is 0."""

    call: str
    caller: Place | None  # None where the stack could not be walked
    share: float  # of all samples
    share_of_call: float


@dataclass(frozen=True)
class RankShares:
    rank: int
    cpu_s: float | None
    functions: Mapping[str, float]  # the hottest, with their own shares of this rank's samples


@dataclass(frozen=True)
class SampledProfile:
    """The samples' shares by function and by line. docs/sampling.md gives the rules."""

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
    mpi_call_sites: list[CallSite]
    ranks: list[RankShares]


def sampled_profile(run: RunInWindow, found: RunSamples) -> SampledProfile:
    event, ranks, weight = found.event, found.ranks, found.stacks.total()
    sources: dict[str, dict[int, str]] = defaultdict(dict)
    for rank in ranks:
        for source in rank.log.notes(SOURCE_NOTES):
            sources[source["file"]].update(source["lines"])
    lines = _shares(found.stacks, sources, by_line=True)
    described = (rank.log.attrs(GROUP) for rank in run.ranks)
    refusals = (Unavailable(it["reason"], it["remedy"]) for it in described if "reason" in it)
    return SampledProfile(
        event=event,
        samples=found.count if ranks else None,
        cpu_s=weight / NS_PER_S if found.is_time else None,
        kernel_share=found.kernel_weight / weight if found.kernel_weight else None,
        count=weight if weight and event != CPU_CLOCK else None,
        share_without_line=max(0, 1 - sum(it.self_share for it in lines)) if weight else None,
        why_empty=None if weight else _NO_SAMPLES if ranks else next(refusals, _NOT_SAMPLED),
        caveats=list(_caveats(run, found)) if ranks else [],
        functions=_hottest(_shares(found.stacks, sources, by_line=False)),
        lines=_hottest(lines),
        listings=_listings(lines, sources),
        mpi_call_sites=_call_sites(found.stacks),
        ranks=[_rank_shares(*each, found.is_time) for each in found.paths_by_rank.items()],
    )


def _rank_shares(rank: int, paths: Counter[CallPath], is_time: bool) -> RankShares:
    whole, hottest = paths.total(), self_weights(paths).most_common(_MOST_ROWS_OF_RANK)
    cpu_s = whole / NS_PER_S if is_time else None
    return RankShares(rank, cpu_s, {name: weight / whole for name, weight in hottest})


def _call_sites(stacks: Counter[Stack]) -> list[CallSite]:
    sites: Counter[tuple[str, Place | None]] = Counter()
    calls: Counter[str] = Counter()
    for (*callers, innermost), weight in stacks.items():
        if innermost.function.file == IN_MPI:
            caller = (callers[-1].line or callers[-1].function) if callers else None
            sites[innermost.function.function, caller] += weight
            calls[innermost.function.function] += weight
    ranked = sorted(sites.items(), key=lambda it: (-it[1], it[0][0], it[0][1] or ()))
    return [
        CallSite(call, caller, weight / stacks.total(), weight / calls[call])
        for (call, caller), weight in ranked[:_MOST_ROWS]
    ]


def _shares(
    weights: Counter[Stack], sources: Mapping[str, Mapping[int, str]], by_line: bool
) -> list[Share]:
    """Returns every function's or line's shares, the largest own one first.

    A line is one row, even if it runs in several functions: as a generator, a lambda, or inlined.
    It is named for the function that is on the stack most, which is the one that holds the others.
    """
    own: Counter[Place] = Counter()
    total: Counter[Place] = Counter()
    functions: dict[Place, Counter[str]] = defaultdict(Counter)
    for stack, weight in weights.items():
        places = [it for frame in stack[::-1] if (it := frame.line if by_line else frame.function)]
        keys = [it._replace(function="") for it in places] if by_line else places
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


def _caveats(run: RunInWindow, found: RunSamples) -> Iterator[Note]:
    ranks = found.ranks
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
        if (coverage := found.whole_run_weight / cpu_ns) < _LEAST_COVERAGE:
            yield note(Code.LOW_COVERAGE, coverage=coverage)
