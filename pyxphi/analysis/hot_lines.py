"""The sampled profile: shares by function and by source line, and annotated listings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.profile import NS_PER_S
from pyxphi.analysis.window import Window
from pyxphi.log.tables.samples import (
    GROUP,
    HIT_IN_KERNEL,
    HITS,
    SOURCE_NOTES,
    STACKS,
    SYMBOL_NOTES,
    TEXTS,
    decode_text,
    is_interpreter,
)

CPU_CLOCK = "cpu-clock"
NO_SYMBOL = "(no symbol)"
LISTED_SHARE = 0.005  # lines below it appear in a listing only as neighbours

_MOST_ROWS = 500
_NEIGHBOURS = 2
_LEAST_COVERAGE = 0.85
_NOT_SAMPLED = ("the run was not sampled", "record with --sample")
_NO_SAMPLES = ("no sample fell in the window", "run for longer, or raise --sample-hz")


class Place(NamedTuple):
    """A function (line 0) or one of its lines. A native function's `file` is its library."""

    language: str
    file: str
    function: str
    line: int = 0


@dataclass
class _Weights:
    """`own` divides the samples among places; `total` adds what a Python frame called."""

    own: dict[Place, float] = field(default_factory=lambda: defaultdict(float))
    total: dict[Place, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, owner: Place | None, callers: set[Place], weight: float) -> None:
        if owner is not None:
            self.own[owner] += weight
        for place in callers if owner is None else callers | {owner}:
            self.total[place] += weight


@dataclass
class _Profile:
    functions: _Weights = field(default_factory=_Weights)
    lines: _Weights = field(default_factory=_Weights)
    sources: dict[str, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    samples: int = 0
    weight: float = 0
    kernel_weight: float = 0
    whole_run_weight: float = 0


def sampled_profile(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The `samples` of `report --json`. Shares are fractions of all ranks' samples."""
    return logs.cached(("samples", window), lambda: _summarise(logs, window))


def _summarise(logs: RunLogs, window: Window) -> dict[str, Any]:
    described = [rank.log.attrs(GROUP) for rank in logs.ranks]
    event = next((attrs["event"] for attrs in described if "event" in attrs), None)
    ranks = [rank for rank in logs.ranks if event and rank.log.attrs(GROUP).get("event") == event]
    profile = _Profile()
    for rank in ranks:
        _add_rank(profile, rank, window)
    refusal = next(((a["reason"], a["remedy"]) for a in described if "reason" in a), _NOT_SAMPLED)
    reason, remedy = (None, None) if profile.weight else _NO_SAMPLES if ranks else refusal
    on_clock = event == CPU_CLOCK and profile.weight > 0
    return {
        "event": event,
        "samples": profile.samples if ranks else None,
        "cpu_s": profile.weight / NS_PER_S if on_clock else None,
        "kernel_share": profile.kernel_weight / profile.weight if profile.kernel_weight else None,
        "count": round(profile.weight) if profile.weight and not on_clock else None,
        "share_without_line": max(0, 1 - sum(profile.lines.own.values()) / profile.weight)
        if profile.weight
        else None,
        "reason": reason,
        "remedy": remedy,
        "caveats": list(_caveats(logs, ranks, profile)) if ranks else [],
        "functions": _rows(profile, profile.functions),
        "lines": _rows(profile, profile.lines),
        "listings": _listings(profile),
    }


def _add_rank(profile: _Profile, rank: AlignedRank, window: Window) -> None:
    sites = _Sites(rank)
    for (stack, library, offset), weight in _weights_by_site(profile, rank, window).items():
        frames = sites.python_frames(stack)
        function, line = sites.native(library, offset, has_python_frame=bool(frames))
        functions = [frame._replace(line=0) for frame in frames]
        profile.functions.add(function or next(iter(functions), None), set(functions), weight)
        profile.lines.add(line or next(iter(frames), None), set(frames), weight)
    for note in rank.log.notes(SOURCE_NOTES):
        profile.sources[note["file"]].update(note["lines"])


def _weights_by_site(
    profile: _Profile, rank: AlignedRank, window: Window
) -> dict[tuple[int, int, int], float]:
    weights: dict[tuple[int, int, int], float] = defaultdict(float)
    for hits in rank.batches(HITS.name):
        profile.whole_run_weight += float(hits["weight"].sum())
        hits = hits[window.contains(hits["time_ns"])]
        profile.samples += len(hits)
        profile.weight += float(hits["weight"].sum())
        profile.kernel_weight += float(hits["weight"][hits["flags"] & HIT_IN_KERNEL > 0].sum())
        columns = [hits[name] for name in ("stack", "library", "offset")]
        order = np.lexsort(columns)
        sites = np.column_stack(columns)[order]
        firsts = np.flatnonzero(np.r_[True, (sites[1:] != sites[:-1]).any(axis=1)][: len(sites)])
        sums = np.add.reduceat(hits["weight"][order], firsts)
        for (stack, library, offset), weight in zip(sites[firsts].tolist(), sums, strict=True):
            weights[stack, library, offset] += float(weight)
    return weights


class _Sites:
    """Spells out one rank's numbers for stacks and native places."""

    def __init__(self, rank: AlignedRank) -> None:
        attrs = rank.log.attrs(GROUP)
        self._interpreter = attrs.get("interpreter", "")
        self._launcher = f"{attrs.get('own_folder')}/recording/program.py"
        self._texts = b"".join(rows.tobytes() for rows in rank.batches(TEXTS.name))
        self._symbols = {
            (note["library"], offset): (function, file, line)
            for note in rank.log.notes(SYMBOL_NOTES)
            for offset, function, file, line in note["places"]
        }
        self._frames: dict[int, tuple[Place, ...]] = {}
        for rows in rank.batches(STACKS.name):
            for stack, parent, file, function, line in rows.tolist():
                frame = Place("python", self._text(file), self._text(function), line)
                self._frames[stack] = self._pushed(frame, self.python_frames(parent))

    def python_frames(self, stack: int) -> tuple[Place, ...]:
        """Innermost first."""
        return self._frames.get(stack, ())

    def native(
        self, library_id: int, offset: int, has_python_frame: bool
    ) -> tuple[Place | None, Place | None]:
        """The native function and line, where the sample does not belong to Python's instead."""
        library = self._text(library_id)
        if has_python_frame and (not library or is_interpreter(library, self._interpreter)):
            return None, None
        name, file, line = self._symbols.get((library, offset), (None, "", 0))
        function = Place("native", library, name or NO_SYMBOL)
        return function, Place("native", file, function.function, line) if file else None

    def _pushed(self, frame: Place, callers: tuple[Place, ...]) -> tuple[Place, ...]:
        """The frames through which `pyxphi record` started the program are left out."""
        if frame.file == self._launcher or (frame.file == "<frozen runpy>" and not callers):
            return ()
        return (frame, *callers)

    def _text(self, start: int) -> str:
        return decode_text(self._texts[start : max(self._texts.find(b"\0", start), start)])


def _rows(profile: _Profile, weights: _Weights) -> list[dict[str, Any]]:
    ranked = sorted(weights.total, key=lambda place: -weights.total[place])[:_MOST_ROWS]
    ranked += sorted(weights.own, key=lambda place: -weights.own[place])[:_MOST_ROWS]
    rows = [
        {
            **place._asdict(),
            "text": profile.sources[place.file].get(place.line),
            "self_share": weights.own.get(place, 0) / profile.weight,
            "total_share": weights.total[place] / profile.weight,
        }
        for place in dict.fromkeys(ranked)
    ]
    if weights is profile.functions:
        for row in rows:
            del row["line"], row["text"]
    return sorted(rows, key=lambda row: -row["self_share"])


def _listings(profile: _Profile) -> list[dict[str, Any]]:
    """Each file's hot lines among their neighbours; first the file where most is spent."""
    shares: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    for place, total in profile.lines.total.items():
        of_line = shares[place.file][place.line]
        of_line[0] += profile.lines.own.get(place, 0) / profile.weight
        # A comprehension or a lambda shares its line with its caller, whose total holds it.
        is_native = place.language == "native"
        share = total / profile.weight
        of_line[1] = max(of_line[0], of_line[1] + share if is_native else max(of_line[1], share))
    listings: list[dict[str, Any]] = []
    for file, by_line in shares.items():
        hot = [number for number, (_, total) in by_line.items() if total >= LISTED_SHARE]
        near = {number + step for number in hot for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
        lines = [
            {"line": number, "text": text, "self_share": own, "total_share": total}
            for number, text in sorted(profile.sources[file].items())
            if number in near
            for own, total in [by_line.get(number, [0, 0])]
        ]
        if lines:
            own_share = sum(own for own, _ in by_line.values())
            listings.append({"file": file, "self_share": own_share, "lines": lines})
    return sorted(listings, key=lambda listing: -listing["self_share"])


def _caveats(logs: RunLogs, ranks: list[AlignedRank], profile: _Profile) -> Iterator[str]:
    described = [rank.log.attrs(GROUP) for rank in ranks]
    yield from dict.fromkeys(text for attrs in described for text in attrs.get("problems", ()))
    if len(ranks) < len(logs.ranks):
        yield f"only {len(ranks)} of {len(logs.ranks)} ranks were sampled on this event"
    if not all("process_cpu_ns" in attrs for attrs in described):
        yield "the run was cut short before native symbols and source text were stored"
    elif described[0]["event"] == CPU_CLOCK:
        coverage = profile.whole_run_weight / max(sum(a["process_cpu_ns"] for a in described), 1)
        if coverage < _LEAST_COVERAGE:
            yield (
                f"the samples cover {coverage:.0%} of the CPU time; the rest was paused, or in "
                "threads that block signals or end within 10 ms"
            )
