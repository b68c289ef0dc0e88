"""Kilowatt-hours, core-hours and node-hours, and what the facility makes of them."""

from collections.abc import Iterator

from pyxphi.analysis.footprint import Factors
from pyxphi.report.blocks import Block, Heading
from pyxphi.report.footprint import footprint_blocks, footprint_facts
from pyxphi.report.section import Report, Section


def _summary(report: Report) -> Iterator[Block]:
    if report.factors != Factors():
        yield Heading("Footprint (--show footprint says what it covers)")
        yield footprint_facts(report.footprint)


def _details(report: Report) -> Iterator[Block]:
    return footprint_blocks(report.footprint)


SECTION = Section("footprint", "Footprint", _details, _summary)
