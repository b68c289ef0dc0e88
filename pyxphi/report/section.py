"""What a section of a run's report is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from pyxphi.analysis.results import Results
from pyxphi.report.blocks import Block
from pyxphi.report.charts.legend import Legend


@dataclass(frozen=True, eq=False)
class Report(Results):
    """A run's results, with what all its sections share."""

    span_s: tuple[float, float] | None = None  # the seconds that the timeline covers

    @cached_property
    def legend(self) -> Legend:
        return Legend(self.regions)


@dataclass(frozen=True)
class Section:
    name: str  # for --show, and its anchor on the page
    title: str
    details: Callable[[Report], Iterable[Block]]  # for --show and the page
    summary: Callable[[Report], Iterable[Block]] = lambda _: ()  # for the default report
