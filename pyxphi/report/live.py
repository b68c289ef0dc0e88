"""The screen of `pyxphi top`, as blocks."""

from collections.abc import Iterator, Sequence
from functools import partial

from pyxphi.analysis.figure import Figure, Unavailable
from pyxphi.analysis.live.job_watch import Job, Node
from pyxphi.analysis.live.places import Group, State
from pyxphi.analysis.notes import distinct
from pyxphi.analysis.number_sets import ranges_text
from pyxphi.report.blocks import Block, Chapter, Document, Elastic, Heading, Text
from pyxphi.report.sentences import sentences
from pyxphi.report.tables import Column, Entry, Remarked, Table, numbers, percents, texts
from pyxphi.report.wording import counted, explanation, shortened, with_unit, without_arguments

HANG_S = 5.0
_MOST_ROWS = 32
_MOST_OF_ONE_THREAD = 1.01  # the sum of its shares, with room for rounding
_MOST_CAVEATS = 2  # of a kind
_LONGEST_NAME, _LONGEST_RANK_LIST = 40, 22


def live_document(job: Job) -> Document:
    states = ", ".join(f"{job.states[it]:,} {it.value}" for it in State if it in job.states)
    summary = f"{counted(job.size, 'rank')} on {counted(len(job.nodes), 'node')}: {states}"
    age = "" if job.age_s is None else f"; data {_duration(job.age_s)} old"
    elapsed = f"; {_duration(job.elapsed_s)} recorded" * (State.HIDDEN not in job.states)
    tables = Elastic(partial(_tables, job), range(1, _MOST_ROWS + 1))
    return Document(
        str(job.folder),
        summary + elapsed + age,
        list(_caveats(job)),
        [Chapter("now", "", [Text(_totals(job)), tables])],
    )


def rank_ranges(ranks: Sequence[int]) -> str:
    """Writes sorted ranks as "0-3,8", and a list that is too long as its start and its count."""
    text = ranges_text(ranks)
    if len(text) <= _LONGEST_RANK_LIST:
        return text
    count = f",… ({len(ranks)})"
    return text[: _LONGEST_RANK_LIST - len(count) + 1].rpartition(",")[0] + count


def _duration(time_s: float) -> str:
    if time_s < 99.95:
        return f"{time_s:.1f} s"
    minutes, seconds = divmod(int(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _caveats(job: Job) -> Iterator[str]:
    waiting = {
        rank
        for it in job.groups
        if it.state is State.RUNNING and it.place and it.place.call
        for rank in it.ranks
    }
    if waiting and job.still_s is not None and job.still_s >= HANG_S:
        yield (
            f"Hang? No rank has moved for {_duration(job.still_s)}, and "
            f"{len(waiting):,} wait{'s' * (len(waiting) == 1)} in MPI."
        )
    if State.SILENT in job.states:
        yield "A silent rank shows no heartbeat: it was killed or suspended, or its files are late."
    if job.untraced is not None:
        yield f"{explanation(job.untraced)}."
    if job.dropped_rows:
        yield f"The recording has dropped {counted(job.dropped_rows, 'row')}; see `pyxphi report`."
    yield from distinct(sentences(job.lacks))[:_MOST_CAVEATS]
    if job.problems:
        more = f" (and {len(job.problems) - 1} more)" * (len(job.problems) > 1)
        yield f"{job.problems[0]}{more}."


def _totals(job: Job) -> str:
    def worded(name: str, figure: Figure, unit: str) -> str:
        why = f" ({explanation(figure)})" if isinstance(figure, Unavailable) else ""
        return f"{name} {with_unit(figure, unit)}{why}"

    energy = worded("energy" if job.has_ended else "energy so far", job.energy_j, "J")
    return energy if job.has_ended else f"{worded('power now', job.power_w, 'W')}; {energy}"


def _tables(job: Job, rows: int) -> list[Block]:
    """The places get twice the rows of the other tables, and with the fewest they are alone."""
    blocks: list[Block] = [Text(""), *_places(job.groups, rows + 1)]
    if fewer := rows // 2:
        blocks += [Text(""), *_nodes(job.nodes, fewer), *_profile(job, fewer)]
    return blocks


def _places(groups: list[Group], most_rows: int) -> Iterator[Block]:
    columns = [
        *texts("ranks", "state", "region"),
        Column("open for", _duration, is_optional=True),
        Column("MPI call"),
        Column("still for", _duration),
    ]
    rows = [_place_row(group) for group in groups[:most_rows]]
    shown = [n for n in range(len(columns)) if any(row[n] is not None for row in rows)]
    if all(group.state is State.RUNNING for group in groups):
        shown.remove(1)
    # A narrow terminal splits a table between its figures, so all its texts come first.
    shown.sort(key=lambda n: columns[n].show is not None)
    yield Table("places", [columns[n] for n in shown], [[row[n] for n in shown] for row in rows])
    if rest := groups[most_rows:]:
        ranks = counted(len({rank for group in rest for rank in group.ranks}), "rank")
        yield Text(f"and {ranks} in {counted(len(rest), 'more place')}")


def _place_row(group: Group) -> list[Entry]:
    ranks, place = rank_ranges(group.ranks), group.place
    if place is None:
        return [ranks, group.state.value, None, None, None, None]
    call = place.call
    return [
        ranks + " (thread)" * (not place.is_main_thread),
        group.state.value,
        place.region and shortened(place.region, _LONGEST_NAME),
        place.region_s,
        call and call.function + "?" * call.may_have_ended,
        Remarked(place.still_s, "> {}") if call and call.may_be_longer else place.still_s,
    ]


def _nodes(nodes: list[Node], most_rows: int) -> Iterator[Block]:
    """Where not all fit, those without a figure come first, and then the extremes of power."""
    shown = nodes
    if len(nodes) > most_rows:
        middle_w = sorted(node.power_w.value or 0 for node in nodes)[len(nodes) // 2]
        shown = sorted(
            nodes, key=lambda it: (bool(it.power_w), -abs((it.power_w.value or 0) - middle_w))
        )
    columns = [Column("node"), numbers("W now"), numbers("J"), Column("data age", _duration)]
    rows: list[list[Entry]] = [
        [node.name, node.power_w, node.energy_j, node.age_s] for node in shown[:most_rows]
    ]
    # The totals have said why a figure is missing.
    yield Table("nodes", columns, rows, reasons_in="")
    if rest := shown[most_rows:]:
        yield Text(f"and {counted(len(rest), 'more node')}")


def _profile(job: Job, most_rows: int) -> Iterator[Block]:
    if (profile := job.regions or job.functions) is None:
        return
    subject, whole = ("region", "time") if job.regions else ("function", "samples")
    read = f"{profile.length_s:.1f} s of {counted(profile.ranks, 'rank')}"
    yield Heading(f"The last minute ({read})")
    rows: list[list[Entry]] = [
        [shortened(name if job.regions else without_arguments(name), _LONGEST_NAME), share]
        for name, share in list(profile.shares.items())[:most_rows]
    ]
    yield Table("profile", [Column(subject), percents(f"self, % of {whole}")], rows)
    if sum(share.value or 0 for share in profile.shares.values()) > _MOST_OF_ONE_THREAD:
        yield Text("A rank's threads add up.")
