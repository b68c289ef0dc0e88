"""The POP and MPI figures as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from pyxphi.analysis.breakdown import breakdown_of
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import mpi_activity, wait_columns
from pyxphi.analysis.mpi.messages import MESSAGE_FIELDS, matched_messages
from pyxphi.analysis.pop.efficiencies import FROM_REPLAY, FROM_USEFUL_TIME, pop
from pyxphi.analysis.profile import NS_PER_S
from pyxphi.analysis.window import Window
from pyxphi.errors import InputError, UnavailableError

HYBRID_MODELS = ("multiplicative", "additive", "talp")


def pop_frame(logs: RunLogs, window: Window, hybrid: str = HYBRID_MODELS[0]) -> pd.DataFrame:
    if hybrid not in HYBRID_MODELS:
        raise InputError(f"hybrid cannot be {hybrid!r}; use one of {', '.join(HYBRID_MODELS)}")
    figures = pop(logs, window)
    names = ("runtime_s", FROM_REPLAY[0], *FROM_USEFUL_TIME, *FROM_REPLAY[1:])
    row = {name: figures[name] for name in names}
    for name, value in ((figures["hybrid"] or {}).get(hybrid) or {}).items():
        row[f"hybrid_{name}"] = value
    for name, value in (figures["devices"] or {}).items():
        if name != "devices":
            row[f"device_{name}"] = value
    frame = pd.DataFrame([row], dtype=float)
    frame.attrs = {name: figures[name] for name in ("source", "unavailable", "notes")}
    return frame


def traffic_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    return pd.DataFrame(_available(logs, window, "traffic"), dtype=np.int64)


def waits_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    _available(logs, window, "waits")
    return pd.DataFrame(wait_columns(breakdown_of(logs, window).waits))


def critical_path_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    regions = _available(logs, window, "regions")
    rows = [
        (name, seconds, regions.get(name, {}).get("useful_mean_s", 0.0))
        for name, seconds in _available(logs, window, "critical_path")["regions_s"].items()
    ]
    return pd.DataFrame(rows, columns=["region", "path_s", "useful_mean_s"])


def messages_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    batches = [rows[window.contains(rows["send_start_ns"])] for rows in matched_messages(logs)]
    messages = np.concatenate([np.empty(0, MESSAGE_FIELDS), *batches])
    return pd.DataFrame(
        {
            name.replace("_ns", "_s"): messages[name] / NS_PER_S
            if name.endswith("_ns")
            else messages[name]
            for name, _ in MESSAGE_FIELDS
        }
    )


def _available(logs: RunLogs, window: Window, name: str) -> Any:
    activity = mpi_activity(logs, window)
    if activity[name] is None:
        raise UnavailableError(**activity["unavailable"][name])
    return activity[name]
