"""Says why figures are missing, once for each cause."""

from collections.abc import Iterable, Iterator, Mapping

from rich.text import Text

from pyxphi.report.terminal import UNAVAILABLE, line


def reason_lines(explanations: Iterable[Mapping[str, str]]) -> Iterator[Text]:
    for reason, remedy in dict.fromkeys((why["reason"], why["remedy"]) for why in explanations):
        yield line(f"{UNAVAILABLE}: {reason}; {remedy}." if remedy else f"{UNAVAILABLE}: {reason}.")
