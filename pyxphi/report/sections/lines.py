"""The sampled profile: hot lines, hot functions and the annotated listing."""

import math
from collections.abc import Iterator

from pyxphi.analysis.samples.shares import LISTED_SHARE, SampledProfile
from pyxphi.report.blocks import Block, Folded, Heading, Listing, SourceLine, Text, notes
from pyxphi.report.section import Report, Section
from pyxphi.report.sentences import sentences
from pyxphi.report.tables import Entry, Table, percents, texts
from pyxphi.report.wording import percent, sentence, shortened, significant

_MOST_IN_SUMMARY, _MOST_ROWS, _MOST_LISTINGS, _MOST_LISTED_LINES = 5, 30, 8, 300
_HOT_SHARE, _MOSTLY = 0.05, 0.5
_SHARES = [percents("self %"), percents("total %")]


def lacks_lines(profile: SampledProfile) -> bool:
    """Whether most samples have no line, as in a program without debug information."""
    return (profile.share_without_line or 0) > _MOSTLY


def _summary(report: Report) -> Iterator[Block]:
    if report.samples.event is not None and not lacks_lines(report.samples):
        yield Heading("Hot lines (--show lines)")
        yield from _hot_lines(report.samples, is_brief=True)


def _details(report: Report) -> Iterator[Block]:
    profile = report.samples
    yield from _hot_lines(profile, is_brief=False)
    rows: list[list[Entry]] = [
        [it.place.function, it.place.file_name, it.self_share, it.total_share]
        for it in profile.functions
        if it.total_share >= LISTED_SHARE
    ]
    if rows:
        table = Table("functions", [*texts("function", "in"), *_SHARES], rows, _MOST_ROWS)
        yield Folded("Sampled functions", [table])
    for listing in profile.listings[:_MOST_LISTINGS]:
        lines = [
            SourceLine(it.place.line, it.text or "", it.self_share, it.total_share)
            for it in listing.lines[:_MOST_LISTED_LINES]
        ]
        hottest = max(line.total_share for line in lines)
        if listing.self_share >= 2 * LISTED_SHARE or hottest >= _HOT_SHARE:
            yield Folded(listing.file, [Listing(lines)])


def _hot_lines(profile: SampledProfile, is_brief: bool) -> Iterator[Block]:
    remarks = remarks_on(profile)
    if profile.why_empty is not None:
        yield from (Text(sentence(profile.why_empty), "absent"), *notes(remarks))
        return
    yield sample_count(profile)
    rows: list[list[Entry]] = []
    for it in profile.lines[: _MOST_IN_SUMMARY if is_brief else _MOST_ROWS]:
        place, source = (
            f"{it.place.file_name}:{it.place.line}",
            (it.text or it.place.function).strip(),
        )
        if it.self_share >= LISTED_SHARE and is_brief:  # each on one line of the screen
            rows.append([shortened(place, 24), shortened(source, 46), it.self_share])
        elif it.self_share >= LISTED_SHARE:
            rows.append([place, shortened(source), it.self_share, it.total_share])
    columns = [*texts("line", "source"), *_SHARES[: 1 if is_brief else 2]]
    if (unplaced := profile.share_without_line or 0) >= LISTED_SHARE:
        remarks.append(
            f"{percent(unplaced)} % fell on native threads, in code without debug information."
        )
    yield from (Table("lines", columns, rows), *notes(remarks))


def sample_count(profile: SampledProfile) -> Text:
    samples, cpu_s = profile.samples or 1, profile.cpu_s
    what = f"{significant(cpu_s, 3)} s of CPU" if cpu_s else f"{profile.count:,} {profile.event}"
    margin = significant(98 / math.sqrt(samples), 2)  # the widest 95 % interval, that of one half
    return Text(f"{samples:,} samples of {what}; shares are good to {margin} points.")


def remarks_on(profile: SampledProfile) -> list[str]:
    return [f"Note: {caveat}." for caveat in sentences(profile.caveats)]


SECTION = Section("lines", "Hot lines", _details, _summary)
