"""The largest losses, in words."""

from collections.abc import Iterator

from pyxphi.analysis.findings.loss import SMALLEST_LOSS
from pyxphi.analysis.findings.ranking import SMALLEST_LOSS_S, Finding
from pyxphi.analysis.samples.of_run import self_weights
from pyxphi.report.blocks import Block, Heading, Ranked, Ranking, Text, notes
from pyxphi.report.section import Report, Section
from pyxphi.report.sentences import remedy_for, sentences, worded
from pyxphi.report.wording import shortened, significant, with_unit

_TITLE = "Findings, largest loss first"
_MOST_IN_SUMMARY = 3
_NO_LOSS = (
    "No loss to waiting, files or a lack of CPU reaches "
    f"{100 * SMALLEST_LOSS:.0f} % and {SMALLEST_LOSS_S} s."
)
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
            yield Text("Joules are those of the lost time, at the run's mean power.", "note")
    else:
        yield Text(f"{_NOT_ANALYSED}." if report.unchecked else _NO_LOSS)
    yield from notes(sentences(report.unchecked))
    if not report.findings:
        yield from _costliest(report)


def _ranked(finding: Finding, has_remedy: bool) -> Ranked:
    joules = f" and {with_unit(finding.energy_j, 'J', 2)}" * bool(finding.energy_j)
    detail = f"It costs {significant(finding.time_s, 2)} s{joules}."
    detail += f" {remedy_for(finding.note)}" * has_remedy
    return Ranked(worded(finding.note), finding.section, detail)


def _costliest(report: Report) -> Iterator[Block]:
    """Says where the time goes, which is where to look when none of it is lost."""
    paths, all_s = (
        report.sampled_stacks.paths,
        report.overview.window_s * report.overview.ranks_read,
    )
    if report.regions and all_s:
        name, region = next(iter(report.regions.items()))
        share = f"{100 * region.self_s / all_s:.0f} % of the time"
        yield Text(f"The costliest region is {shortened(name)}, with {share} as its own.")
    elif paths.total():
        ((name, weight),) = self_weights(paths).most_common(1)
        share = f"{100 * weight / paths.total():.0f} % of the samples"
        yield Text(f"The costliest function is {shortened(name)}, with {share}.")


SECTION = Section("findings", _TITLE, _details, _summary)
