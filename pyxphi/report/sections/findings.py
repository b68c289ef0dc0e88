"""The largest losses, in words."""

from collections.abc import Iterator

from pyxphi.analysis.findings.ranking import Finding
from pyxphi.analysis.notes import Code
from pyxphi.report.blocks import Block, Heading, Ranked, Ranking, Text, notes
from pyxphi.report.section import Report, Section
from pyxphi.report.sentences import remedy_for, sentences, worded
from pyxphi.report.wording import percent, shortened, significant, with_unit

_TITLE = "Findings, largest loss first"
_JOULES = "Joules are an estimate for the lost time."
_MOST_IN_SUMMARY = 3
_SPREADING = (Code.CPU_STARVED, Code.IO)  # Their cost exceeds the share that their text gives.
_NO_LOSS = "No loss to waiting, files or a lack of CPU stands out."
_NOT_ANALYSED = "No findings, but not every cause of lost time could be analysed"


def _summary(report: Report) -> Iterator[Block]:
    if found := report.findings:
        more = len(found) - _MOST_IN_SUMMARY
        yield Heading(_TITLE + f" ({more} more: --show findings)" * (more > 0))
        shown = enumerate(found[:_MOST_IN_SUMMARY])
        yield Ranking([_ranked(finding, has_remedy=not number) for number, finding in shown])
    elif report.unchecked:
        yield Text(f"{_NOT_ANALYSED} (--show findings).")


def _details(report: Report) -> Iterator[Block]:
    if report.findings:
        yield Ranking([_ranked(finding, has_remedy=True) for finding in report.findings])
        if any(finding.energy_j for finding in report.findings):
            yield Text(_JOULES, "note")
    else:
        yield Text(f"{_NOT_ANALYSED}." if report.unchecked else _NO_LOSS)
    yield from notes(sentences(report.unchecked))
    if not report.findings:
        yield from _costliest(report)


def _ranked(finding: Finding, has_remedy: bool) -> Ranked:
    joules = f" and {with_unit(finding.energy_j, 'J', 2)}" * bool(finding.energy_j)
    subject = "With any waiting that this causes, it" if finding.code in _SPREADING else "It"
    detail = f"{subject} costs {significant(finding.time_s, 2)} s{joules}."
    detail += f" {remedy_for(finding.note)}" * has_remedy
    return Ranked(worded(finding.note), finding.section, detail)


def _costliest(report: Report) -> Iterator[Block]:
    """Says where the time goes, which is where to look when none of it is lost."""
    if report.regions:
        name, region = next(iter(report.regions.items()))
        self_s = significant(region.self_s / report.overview.ranks_read, 3)
        yield Text(
            f"The costliest region is {shortened(name)}, with {self_s} s of its own per rank."
        )
    elif report.samples.functions:
        hottest = report.samples.functions[0]
        place = f"{shortened(hottest.place.function)} in {hottest.place.file_name}"
        yield Text(f"The costliest function is {place}, with {percent(hottest.self_share)} %.")


SECTION = Section("findings", _TITLE, _details, _summary)
