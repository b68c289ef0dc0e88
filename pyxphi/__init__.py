"""Where the time and the joules of a Python + MPI + accelerator program went."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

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

    from pyxphi.report.loaded_run import Run

__all__ = [
    "DeviceCounters",
    "InputError",
    "LogError",
    "PyxphiError",
    "__version__",
    "add_sensor",
    "begin",
    "end",
    "figures",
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


# MPI calls can be intercepted only if this comes before mpi4py.MPI is imported.
_pmpi.load()
_guest.join_inherited_recording()
