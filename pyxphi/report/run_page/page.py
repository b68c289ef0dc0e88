"""The page of `pyxphi report --html`."""

from collections.abc import Mapping
from typing import Any

from pyxphi.analysis import overview
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.page.figures import Chart
from pyxphi.report.page.render import render_page
from pyxphi.report.run_page import cells, headline, profile_tables, tables
from pyxphi.report.run_page.charts import run_charts
from pyxphi.report.sections.findings import NO_FINDINGS
from pyxphi.report.sections.run import size_text
from pyxphi.report.timeline.notes import timeline_notes
from pyxphi.report.timeline.packing import packed_timeline
from pyxphi.report.timeline.reduction import Span
from pyxphi.report.wording import NO_OFFLOADS, NO_REGIONS, left_out

_HEADINGS = {
    "findings": "Findings",
    "timeline": "Timeline",
    "energy": "Energy by phase",
    "time": "Time by phase",
    "offloads": "Offloads",
    "pop": "POP efficiencies",
    "traffic": "MPI traffic",
    "roofline": "Roofline",
    "profile": "Flat profile",
    "flame": "Flame graph",
    "butterfly": "Butterfly",
    "lines": "Hot lines",
    "provenance": "How the run was made",
}
_SECTIONS_OF_FINDINGS = {"mpi": "traffic"}  # where the terminal's name differs
_MISSING_WORDS = {
    "energy": "energy",
    "profile": "regions",
    "offloads": "offloads",
    "pop": "POP efficiencies",
    "traffic": "MPI calls",
    "roofline": "the roofline",
    "lines": "hot lines",
}
_MOST_CAVEATS = 20


def run_page(logs: RunLogs, window: Window, summary: Mapping[str, Any], span_ns: Span) -> str:
    plots = run_charts(logs, window)
    absent = _absent(summary, plots)
    timeline, packed = packed_timeline(logs, window, span_ns)
    butterfly, butterfly_notes = profile_tables.butterfly_tables(logs, window)
    missing = [words for section, words in _MISSING_WORDS.items() if section in absent]
    caveats = summary["caveats"]
    return render_page(
        "run.html",
        title=logs.folder.resolve().name,
        subtitle=_subtitle(logs, window),
        headings=_HEADINGS,
        absent=absent,
        caveats=caveats[:_MOST_CAVEATS] + left_out(len(caveats) - _MOST_CAVEATS, "caveats"),
        findings=[(each["text"], _section_of(each)) for each in summary["findings"]],
        no_findings=NO_FINDINGS,
        cards=headline.cards(summary),
        sources=headline.sources(summary, missing),
        energy_notes=headline.energy_notes(summary["energy"]),
        timeline=timeline,
        packed_timeline=packed,
        timeline_notes=timeline_notes(timeline, logs, window, "report --html FILE --span FROM:TO"),
        plots=plots,
        tables=_tables(logs, window, summary),
        efficiency_key=cells.EFFICIENCY_KEY,
        butterfly=butterfly,
        butterfly_notes=butterfly_notes,
        listings=profile_tables.listings(summary["samples"]),
        provenance=overview.provenance(logs),
    )


def _subtitle(logs: RunLogs, window: Window) -> str:
    parts = [
        size_text(logs),
        "" if window.region is None else f"only the time inside {window.region}",
        logs.ranks[0].log.attrs().get("started", ""),
    ]
    return " · ".join(filter(None, parts))


def _section_of(finding: Mapping[str, Any]) -> str:
    section = _SECTIONS_OF_FINDINGS.get(finding["section"], finding["section"])
    return section if section in _HEADINGS else "timeline"


def _tables(logs: RunLogs, window: Window, summary: Mapping[str, Any]) -> dict[str, cells.Table]:
    return {
        "energy": tables.energy_table(summary["energy"]),
        "sensors": tables.sensors_table(summary["energy"]),
        "offloads": tables.offloads_table(summary["offloads"]),
        "pop": tables.pop_table(summary["pop"]),
        "mpi": tables.mpi_table(summary["mpi"]),
        "roofline": tables.roofline_table(summary["roofline"]),
        "profile": profile_tables.profile_table(logs, window),
        "lines": profile_tables.lines_table(summary["samples"]),
        "functions": profile_tables.functions_table(summary["samples"]),
    }


def _absent(summary: Mapping[str, Any], plots: Mapping[str, Chart]) -> dict[str, str]:
    """For each section without data, how to get it."""
    absent = _absent_parallel(summary)
    if not any(sensor["energy_j"] is not None for sensor in summary["energy"]["sensors"]):
        absent["energy"] = cells.sentence(summary["energy"])
    if not summary["regions"]:
        absent |= dict.fromkeys(("profile", "butterfly"), NO_REGIONS)
    for section, plot in (("time", "time_by_rank"), ("flame", "flame_graph")):
        if plot not in plots:
            absent[section] = NO_REGIONS
    if not summary["offloads"]:
        absent["offloads"] = NO_OFFLOADS
    if not summary["roofline"]["regions"]:
        roof = "" if summary["roofline"]["ceilings"] else ", and record with --roofline"
        absent["roofline"] = f"Give regions flops= and bytes=, or count flops,memory{roof}."
    if summary["samples"]["reason"]:
        absent["lines"] = cells.sentence(summary["samples"])
    return absent


def _absent_parallel(summary: Mapping[str, Any]) -> dict[str, str]:
    absent, pop, mpi = {}, summary["pop"], summary["mpi"]
    one_rank = "This run has one rank; start several with mpirun."
    if not pop["hybrid"] and not pop["devices"]:
        if summary["ranks"] == 1:
            absent["pop"] = one_rank
        elif why := pop["unavailable"].get("parallel_efficiency"):
            absent["pop"] = cells.sentence(why)
    if not mpi["functions"]:
        why = mpi["unavailable"].get("functions")
        no_calls = cells.sentence(why) if why else "No MPI call fell in the window."
        absent["traffic"] = one_rank if summary["ranks"] == 1 else no_calls
    return absent
