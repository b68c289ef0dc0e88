"""The regression gate's result: as a document, as JSON, and as `pyxphi.compare` returns it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pyxphi.analysis.figure import Quality, Unavailable, Value, source_of
from pyxphi.analysis.gate.repeats import TOTAL, Part, Repeat
from pyxphi.analysis.gate.verdict import MOST_REPEATS, Change, Gate, Measure
from pyxphi.analysis.intervals import ENOUGH_REPEATS
from pyxphi.analysis.notes import distinct, some
from pyxphi.report.blocks import Block, Chapter, Document, Text
from pyxphi.report.displayed import Displayed, plain_text
from pyxphi.report.json_text import plain, reason_of, shape
from pyxphi.report.renderers.markdown import markdown_of
from pyxphi.report.sentences import sentences
from pyxphi.report.tables import Column, Entry, Label, Table, numbers
from pyxphi.report.wording import counted, left_out, quality_label, without_arguments

_MOST_ROWS, _MOST_NAMED, _MOST_CAVEATS = 20, 6, 8
_IN_JSON = "compare --json"
_MEASURES: dict[Measure, tuple[str, str]] = {
    "time_s": ("time", "s"),
    "energy_j": ("energy", "J"),
}


class GroupComparison(Displayed):
    """Two groups of repeats, compared. Printing it shows what `pyxphi compare` prints."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def __repr__(self) -> str:
        return plain_text(self._document())

    @property
    def verdict(self) -> str | None:
        """One of "fail", "pass" and "undecided"; or None without a limit."""
        return self._gate.verdict

    @property
    def failed(self) -> bool:
        return self.verdict == "fail"

    @property
    def changed(self) -> list[str]:
        """The regions, functions and kernels whose own time or joules changed."""
        return _changed_names(self._gate)

    @property
    def repeats_needed(self) -> int | None:
        """How many repeats in each group would settle an undecided verdict."""
        return self._gate.repeats_needed

    def summary(self) -> dict[str, Any]:
        """What `pyxphi compare --json` prints."""
        return dict(plain(self._gate))

    def markdown(self) -> str:
        return markdown_of(self._document())

    def _document(self) -> Document:
        return gate_document(self._gate)


def gate_document(gate: Gate) -> Document:
    chapters = [Chapter("verdict", "", [*_verdict(gate)])]
    for measure, (word, unit) in _MEASURES.items():
        if changes := [each for each in gate.changes if each.measure == measure]:
            title = f"{word.capitalize()} in {unit}; a part's excludes its children"
            title += ", and adds up a rank's threads" * (measure == "time_s")
            chapters.append(Chapter(word, title, [_table(gate, measure, changes)]))
    title = "Candidate against baseline" + f", inside {gate.region}" * bool(gate.region)
    subtitle = f"{counted(len(gate.candidate), 'run')} against {len(gate.baseline)}"
    sizes = dict.fromkeys(_size(group[0]) for group in (gate.candidate, gate.baseline))
    subtitle += f", of {' against '.join(sizes)}"
    caveats = _caveats(gate)
    caveats[_MOST_CAVEATS:] = left_out(len(caveats) - _MOST_CAVEATS, "caveat", _IN_JSON)
    return Document(title, subtitle, caveats, chapters)


def _size(run: Repeat) -> str:
    return f"{counted(run.ranks, 'rank')} on {counted(run.nodes, 'node')}"


def _caveats(gate: Gate) -> list[str]:
    runs, folders_by_text = [*gate.baseline, *gate.candidate], defaultdict(list)
    for run in runs:
        for text in sentences(run.notes):
            folders_by_text[text].append(run.folder)
    cpus = distinct(cpu for run in runs for cpu in run.cpus)
    is_on_like_cpus = all(run.cpus == runs[0].cpus for run in runs)
    return [
        *[f"The runs were made on different CPUs: {some(cpus)}."] * (not is_on_like_cpus),
        *(
            text if len(folders) == len(runs) else f"{some(folders)}: {text}"
            for text, folders in folders_by_text.items()
        ),
    ]


def _verdict(gate: Gate) -> Iterator[Block]:
    limit = f"{gate.limit_percent or 0:g} %"
    if gate.verdict == "fail":
        failing = _listed([each for each in gate.changes if each.fails])
        yield Text(f"FAIL: a rise past {limit} stands out from the noise: {failing}.", "strong")
    elif gate.verdict == "undecided":
        doubtful = _listed([each for each in gate.changes if each.is_undecided])
        if not gate.has_intervals:
            advice = f"It takes at least {gate.repeats_needed} repeats in each group."
        elif gate.repeats_needed:
            advice = f"About {gate.repeats_needed} repeats in each group would do."
        else:
            advice = f"It would take over {MOST_REPEATS:,} repeats in each group."
        cause = f"too few repeats to tell whether a rise is past {limit}"
        yield Text(f"UNDECIDED: {cause}: {doubtful}. {advice}", "strong")
    elif gate.verdict == "pass":
        yield Text(f"PASS: no rise past {limit} stands out from the noise.", "strong")
    if changed := [each for each in gate.changes if each.is_changed and not each.fails]:
        yield Text(
            f"{'Also changed' if gate.verdict == 'fail' else 'Changed'}: {_listed(changed)}."
        )
    elif gate.verdict is None and gate.has_intervals:
        yield Text("No change stands out from the noise.")
    elif gate.verdict is None:
        yield Text(f"Single runs give no intervals; record {ENOUGH_REPEATS} or more of each.")
    sensors = gate.baseline[0].sensors
    yield Text(f"Joules are from {sensors}." if sensors else "Only the time is compared.")


def _listed(changes: Sequence[Change]) -> str:
    """Words such as "force (time +12.1 %, energy +11.8 %)", for each part."""
    by_part = defaultdict(list)
    for each in changes:
        if each.fraction is None:
            by_part[each.part] = [_absence(each)]
        else:
            word, label = _MEASURES[each.measure][0], quality_label(each.quality).strip(" ()")
            by_part[each.part].append(f"{label} {word} {_signed(each.fraction.mean)} %".strip())
    return some([f"{_name(it)} ({', '.join(words)})" for it, words in by_part.items()], _MOST_NAMED)


def _name(part: Part) -> str:
    if part == TOTAL:
        return "the total"
    name = part.name if part.kind == "region" else without_arguments(part.name)
    return "kernel " * (part.kind == "kernel") + name


def _absence(change: Change) -> str:
    return "gone" if change.baseline.mean else "new"


def _signed(fraction: float) -> str:
    return f"{100 * fraction:+z.1f}"


def _table(gate: Gate, measure: Measure, changes: Sequence[Change]) -> Table:
    notable = {each.part for each in gate.changes if each.is_main or each.is_changed}
    shown = [each for each in changes if each.part in notable]
    rows = [_row(each) for each in sorted(shown, key=lambda it: (it.part != TOTAL, not it.fails))]
    rows += [
        [Label(_name(part), 1), why, why, None, None, ""]
        for (part, own), why in gate.unavailable.items()
        if own == measure and part in notable
    ]
    columns = [Column("part"), numbers("baseline"), numbers("candidate", is_optional=True)]
    columns += [Column("change %", _signed), numbers("95 % interval"), Column("")]
    return Table(measure, columns, rows, _MOST_ROWS, _IN_JSON, is_ordered=True)


def _row(change: Change) -> list[Entry]:
    rise, low, high = change.fraction or (None, None, None)
    return [
        Label(_name(change.part), int(change.part != TOTAL)),
        *(Value(it.mean, change.quality) for it in (change.baseline, change.candidate)),
        _absence(change) if rise is None and change.is_changed else rise,
        None if low is None or high is None else f"{_signed(low)} to {_signed(high)}",
        "FAILS" if change.fails else "changed" * change.is_changed,
    ]


def _changed_names(gate: Gate) -> list[str]:
    changed = (each.part for each in gate.changes if each.is_changed and each.part != TOTAL)
    return list(dict.fromkeys(part.name for part in changed))


@shape.register
def _gate(gate: Gate) -> dict[str, Any]:
    parts: dict[str, dict[str, Any]] = {
        kind: {} for kind in ("total", "region", "function", "kernel")
    }
    found: list[tuple[Part, Measure, object]] = [(it.part, it.measure, it) for it in gate.changes]
    for part, measure, change in [*found, *((*key, it) for key, it in gate.unavailable.items())]:
        keys = parts[part.kind].setdefault(
            part.name, dict.fromkeys(_MEASURES) | {"unavailable": {}}
        )
        keys[measure] = change
        if isinstance(change, Unavailable):
            keys["unavailable"][measure] = reason_of(change)
    return {
        "verdict": gate.verdict,
        "fail_above_percent": gate.limit_percent,
        "repeats_needed": gate.repeats_needed,
        "changed": _changed_names(gate),
        "region": gate.region,
        "baseline": [run.folder for run in gate.baseline],
        "candidate": [run.folder for run in gate.candidate],
        "sensors": gate.baseline[0].sensors,
        "caveats": _caveats(gate),
        "total": parts.pop("total")[TOTAL.name],
        **{f"{kind}s": by_name for kind, by_name in parts.items()},
    }


@shape.register
def _change(change: Change) -> dict[str, Any]:
    fractions = change.fraction or (None, None, None)
    percents = (None if it is None else 100 * it for it in fractions)
    return {
        "baseline": change.baseline._asdict(),
        "candidate": change.candidate._asdict(),
        **dict(zip(("change_percent", "low_percent", "high_percent"), percents, strict=True)),
        "changed": change.is_changed,
        "fails": change.fails,
        "source": source_of(change.quality),
        "partial": bool(change.quality & Quality.PARTIAL),
    }
