"""The object that `pyxphi report --json` prints."""

from typing import Any

from pyxphi.analysis import overview
from pyxphi.analysis.counters.by_region import region_counter_fields
from pyxphi.analysis.counters.figures import counter_figures
from pyxphi.analysis.energy.summary import energy_summary, without_repeated_lists
from pyxphi.analysis.findings import findings
from pyxphi.analysis.hot_lines import sampled_profile
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import mpi_activity
from pyxphi.analysis.mpi.setup import setup_spans
from pyxphi.analysis.offloads import offloads
from pyxphi.analysis.pop.efficiencies import pop
from pyxphi.analysis.procedure.summary import procedure_summary
from pyxphi.analysis.profile import NS_PER_S, RegionTimes, flat_profile
from pyxphi.analysis.roofline import roofline
from pyxphi.analysis.window import Window
from pyxphi.log.tables.regions import EVENTS


def summarise(logs: RunLogs, window: Window) -> dict[str, Any]:
    dropped_rows = overview.dropped_rows(logs)
    regions = {region.name: _region(region) for region in flat_profile(logs, window)}
    for name, fields in region_counter_fields(logs, window, list(regions)).items():
        regions[name].update(fields)
    return {
        "ranks": logs.size,
        "ranks_read": len(logs.ranks),
        "nodes": len(logs.nodes),
        "region": window.region,
        "window_s": window.length_ns / NS_PER_S,
        "mpi_setup_s": sum(end_ns - start_ns for start_ns, end_ns in setup_spans(logs)) / NS_PER_S,
        "complete": logs.complete,
        "dropped_events": dropped_rows.get(EVENTS.name, 0),
        "dropped_rows": dropped_rows,
        "caveats": overview.caveats(logs),
        "alignment": _alignment(logs),
        "metadata": overview.user_metadata(logs),
        "atoms_per_us": overview.atoms_per_us(logs),
        "instrumenting_cost_s": overview.instrumenting_cost_s(logs, window),
        "findings": findings(logs, window),
        "regions": regions,
        "counters": counter_figures(logs, window),
        "roofline": roofline(logs, window),
        "samples": sampled_profile(logs, window),
        "offloads": offloads(logs, window),
        "energy": without_repeated_lists(energy_summary(logs, window)),
        "procedure": procedure_summary(logs, window),
        "pop": pop(logs, window),
        "mpi": mpi_activity(logs, window),
    }


def _alignment(logs: RunLogs) -> dict[str, Any]:
    error_ns = logs.alignment.error_ns
    return {
        "method": logs.alignment.method,
        "error_s": None if error_ns is None else error_ns / NS_PER_S,
    }


def _region(region: RegionTimes) -> dict[str, Any]:
    by_rank_s = region.total_ns_by_rank / NS_PER_S
    return {
        "calls": region.calls,
        "open_calls": region.open_calls,
        "total_s": region.total_ns / NS_PER_S,
        "self_s": region.self_ns / NS_PER_S,
        "kind": region.kind,
        "rank_min_s": float(by_rank_s.min()),
        "rank_mean_s": float(by_rank_s.mean()),
        "rank_max_s": float(by_rank_s.max()),
    }
