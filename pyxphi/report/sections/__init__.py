"""A run's report, a module per section."""

import os
import shlex
from collections.abc import Collection

from pyxphi.report.blocks import Chapter, Document, Text
from pyxphi.report.section import Report
from pyxphi.report.sections import (
    butterfly,
    counters,
    energy,
    findings,
    footprint,
    functions,
    kernels,
    lines,
    mpi,
    offloads,
    overview,
    pop,
    procedure,
    profile,
    regions,
    resources,
    roofline,
    run,
    sensors,
    timeline,
)
from pyxphi.report.sentences import sentences
from pyxphi.report.wording import counted, significant, with_unit

# In the order of every report.
_MODULES = (
    *(overview, findings, timeline, regions, functions, kernels, energy, sensors, offloads, pop),
    *(mpi, resources, counters, roofline, lines, profile, butterfly, procedure, footprint, run),
)
SECTIONS = {module.SECTION.name: module.SECTION for module in _MODULES}


def full_document(report: Report, names: Collection[str] = SECTIONS) -> Document:
    """Returns the details of some sections, or of all."""
    shown = [section for name, section in SECTIONS.items() if name in names]
    return _document(report, [Chapter(it.name, it.title, [*it.details(report)]) for it in shown])


def short_document(report: Report) -> Document:
    """Returns every section's summary, which together are meant to fill one screen."""
    folder = min(str(report.logs.folder), os.path.relpath(report.logs.folder), key=len)
    words = [folder] if report.region is None else [folder, f"--region={report.region}"]
    blocks = [block for section in SECTIONS.values() for block in section.summary(report)]
    more = Text(f"More: pyxphi report {shlex.join(words)} --show all")
    return _document(report, [Chapter("summary", "", [*blocks, more])])


def _document(report: Report, chapters: list[Chapter]) -> Document:
    about = report.overview
    facts = [f"{counted(about.ranks, 'rank')} on {counted(about.nodes, 'node')}"]
    facts.append(
        f"{significant(about.window_s)} s" + f" inside {about.region}" * bool(about.region)
    )
    if about.region is None and about.mpi_setup_s:
        facts.append(f"after {significant(about.mpi_setup_s, 2)} s to set MPI up")
    if overview.shows_loop(report) and about.atoms_per_us:
        facts.append(with_unit(about.atoms_per_us, "atoms/µs"))
    name = report.logs.folder.resolve().name
    return Document(name, ", ".join(facts), sentences(about.caveats), chapters)
