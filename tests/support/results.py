"""A run's results, typed or as `report --json` has them."""

import numpy as np

from pyxphi.analysis.logs import RunLogs, open_run
from pyxphi.analysis.mpi.messages import matched_messages
from pyxphi.analysis.mpi.trace import trace_of
from pyxphi.report import json_shapes  # noqa: F401  (it registers them)
from pyxphi.report.json_text import plain
from pyxphi.report.section import Report


def results_of(run, region=None, **more):
    """`run` is a folder, or its open logs."""
    return Report(run if isinstance(run, RunLogs) else open_run(run), region, **more)


def analysed(name, run, region=None, **more):
    """One result, such as "pop", as plain data."""
    return plain(getattr(results_of(run, region, **more), name))


def window_of(run, region=None):
    return results_of(run, region).run.window


def messages_of(logs):
    return np.concatenate(list(matched_messages(trace_of(logs))))
