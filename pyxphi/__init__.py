"""Where the time and the joules of a Python + MPI + accelerator program went."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyxphi import _built  # noqa: F401  (first, for its clear error)
from pyxphi.import_guard import standard_library_first as _standard_library_first

with _standard_library_first():
    from pyxphi.errors import InputError, LogError, PyxphiError
    from pyxphi.recording import guest as _guest
    from pyxphi.recording.api import metadata, pause, paused, record, resume
    from pyxphi.recording.job import pmpi as _pmpi
    from pyxphi.recording.offload.api import offload
    from pyxphi.recording.offload.device_counts import DeviceCounters, record_device_counts
    from pyxphi.recording.offload.pieces import kernel, transfer
    from pyxphi.recording.parallel_regions import parallel_region
    from pyxphi.recording.regions import begin, end, region
    from pyxphi.sensors.custom import add_sensor
    from pyxphi.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from pyxphi.report.gate import GroupComparison
    from pyxphi.report.loaded_run import Run, Runs

__all__ = [
    "DeviceCounters",
    "InputError",
    "LogError",
    "PyxphiError",
    "__version__",
    "add_sensor",
    "begin",
    "compare",
    "end",
    "figures",
    "footprint",
    "kernel",
    "load",
    "metadata",
    "offload",
    "parallel_region",
    "pause",
    "paused",
    "record",
    "record_device_counts",
    "region",
    "resume",
    "scaling_figures",
    "transfer",
]


def load(folder: str | os.PathLike[str]) -> "Run":
    """Open a run for analysis, be it finished, killed or still running."""
    from pyxphi.report.loaded_run import Run  # a thousand recording ranks need none of this

    return Run(folder)


def figures(
    run: "Run | str | os.PathLike[str]",
    region: str | None = None,
    *,
    span_s: tuple[float, float] | None = None,
) -> "dict[str, Figure]":
    """The page's figures for Plotly, by name. `span_s` is the seconds that the timeline covers."""
    from pyxphi.report.plotly_figures import run_figures

    return run_figures(run, region, span_s)


def scaling_figures(
    runs: "Sequence[Run | str | os.PathLike[str]]", region: str | None = None, *, weak: bool = False
) -> "dict[str, Figure]":
    """The figures of `pyxphi compare --html`, by name. The first run is the reference."""
    from pyxphi.report.plotly_figures import comparison_figures

    return comparison_figures(runs, region, weak)


def compare(
    baseline: "Runs",
    candidate: "Runs",
    *,
    fail_above: float | str | None = None,
    region: str | None = None,
    time_only: bool = False,
    totals_only: bool = False,
) -> "GroupComparison":
    """Compare two groups of repeats, as `pyxphi compare --baseline` does. The limit is in %."""
    from pyxphi.analysis.gate.verdict import compare_groups, parse_percent
    from pyxphi.report.gate import GroupComparison
    from pyxphi.report.loaded_run import folders_of

    limit = None if fail_above is None else parse_percent(fail_above)
    groups = folders_of(baseline), folders_of(candidate)
    return GroupComparison(compare_groups(*groups, limit, region, time_only, totals_only))


def footprint(
    runs: "Runs",
    *,
    pue: float | None = None,
    carbon_g_per_kwh: float | None = None,
    price_per_kwh: float | None = None,
) -> dict[str, Any]:
    """What `pyxphi footprint --json` prints for runs, sweeps, or folders that hold some."""
    from pyxphi.analysis.campaign import campaign_footprint
    from pyxphi.analysis.footprint import Factors
    from pyxphi.report.footprint import footprint_keys
    from pyxphi.report.json_text import plain
    from pyxphi.report.loaded_run import folders_of

    factors = Factors.checked(
        pue=pue, carbon_g_per_kwh=carbon_g_per_kwh, price_per_kwh=price_per_kwh
    )
    return dict(plain(footprint_keys(campaign_footprint(folders_of(runs), factors))))


def load_ipython_extension(shell: Any) -> None:
    """Add `%%pyxphi` to a notebook. IPython calls this for `%load_ext pyxphi`."""
    from pyxphi.cli.notebook import register

    register(shell)


# MPI calls can be intercepted only if this comes before mpi4py.MPI is imported.
_pmpi.load()
_guest.join_inherited_recording()
