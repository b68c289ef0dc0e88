"""What a section of a run's report is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from pyxphi.analysis.results import Results
from pyxphi.analysis.samples.of_run import leading_weights
from pyxphi.report.blocks import Block
from pyxphi.report.charts.legend import Legend
from pyxphi.report.wording import NO_MARKS, NO_REGIONS


@dataclass(frozen=True, eq=False)
class Report(Results):
    """A run's results, with what all its sections share."""

    span_s: tuple[float, float] | None = None  # the seconds that the timeline covers

    @cached_property
    def legend(self) -> Legend:
        """The colours of the timeline's lanes."""
        return self.function_legend if self.has_samples_alone else Legend(self.regions)

    @cached_property
    def function_legend(self) -> Legend:
        return Legend(leading_weights(self.sampled_stacks.paths), "other functions")

    @property
    def has_samples_alone(self) -> bool:
        """Whether sampled functions take the place of regions."""
        return not self.regions and self.sampled_stacks.is_time

    @property
    def without_regions(self) -> str:
        """What a section of regions says when there are none."""
        return NO_MARKS if self.has_samples_alone else NO_REGIONS


@dataclass(frozen=True)
class Section:
    name: str  # for --show, and its anchor on the page
    title: str
    details: Callable[[Report], Iterable[Block]]  # for --show and the page
    summary: Callable[[Report], Iterable[Block]] = lambda _: ()  # for the default report
