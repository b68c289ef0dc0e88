"""The largest losses, in words."""

from collections.abc import Iterator

from pyxphi.analysis.findings import SMALLEST_LOSS, Finding
from pyxphi.report.blocks import Block, Heading, Ranking, Text
from pyxphi.report.section import Report, Section
from pyxphi.report.sentences import worded

_TITLE = "Findings, largest loss first"
_MOST_IN_SUMMARY = 3
_NOTHING = Text(f"No loss that could be measured reaches {100 * SMALLEST_LOSS:.0f} % of the time.")


def _summary(report: Report) -> Iterator[Block]:
    if found := report.findings:
        more = len(found) - _MOST_IN_SUMMARY
        yield Heading(_TITLE + f" ({more} more: --show findings)" * (more > 0))
        yield _ranking(found[:_MOST_IN_SUMMARY])


def _details(report: Report) -> Iterator[Block]:
    yield _ranking(report.findings) if report.findings else _NOTHING


def _ranking(found: list[Finding]) -> Ranking:
    return Ranking([(worded(finding.note), finding.section) for finding in found])


SECTION = Section("findings", _TITLE, _details, _summary)
