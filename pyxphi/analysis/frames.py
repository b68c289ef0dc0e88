"""Regions as pandas tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.profile import NS_PER_S, butterfly, flat_profile, path_times
from pyxphi.analysis.window import Window
from pyxphi.log.reader import Rows
from pyxphi.log.tables.regions import EVENT_CONTINUES, EVENT_OPEN, EVENTS, KINDS

_PROFILE_COLUMNS = (
    "region kind calls recursive_calls open_calls total_s self_s rank_min_s rank_mean_s rank_max_s"
)


def profile_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    rows = [
        (
            *(region.name, region.kind, region.calls, region.recursive_calls, region.open_calls),
            *(region.total_ns / NS_PER_S, region.self_ns / NS_PER_S),
            *(f(region.total_ns_by_rank) / NS_PER_S for f in (np.min, np.mean, np.max)),
        )
        for region in flat_profile(logs, window)
    ]
    return (
        pd.DataFrame(rows, columns=_PROFILE_COLUMNS.split())
        .set_index("region", drop=False)
        .rename_axis(None)
    )


def rank_profile_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    frames = []
    for rank in logs.ranks:
        paths, times = rank.log.paths, path_times(rank, window)
        columns = {
            "rank": rank.number,
            "region": paths.name,
            "calls": times.calls,
            "total_s": np.where(paths.recursive, 0, times.total_ns) / NS_PER_S,
            "self_s": times.self_ns / NS_PER_S,
        }
        frames.append(pd.DataFrame(columns)[(times.calls | times.total_ns) > 0])
    return pd.concat(frames).groupby(["rank", "region"], as_index=False).sum()


def butterfly_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    rows = [
        (
            e.caller,
            e.callee,
            e.calls,
            e.recursive_calls,
            e.total_ns / NS_PER_S,
            e.self_ns / NS_PER_S,
        )
        for e in butterfly(logs, window)
    ]
    columns = ["caller", "callee", "calls", "recursive_calls", "total_s", "self_s"]
    return pd.DataFrame(rows, columns=columns)


def events_frame(logs: RunLogs, window: Window) -> pd.DataFrame:
    """Rows that reach into the window, uncut, by rank and start."""
    names = sorted({name for rank in logs.ranks for name in rank.log.paths.name[1:]})
    frames = [
        _events_batch(rank, events, names)
        for rank in logs.ranks
        for events in _events_in(rank, window)
    ]
    frame = pd.concat(frames)
    return frame.sort_values(["rank", "start_ns", "depth"], kind="stable", ignore_index=True)


def _events_in(rank: AlignedRank, window: Window) -> Iterator[Rows]:
    yield np.empty(0, EVENTS.fields)  # gives a run without regions its columns
    for events in rank.events():
        if window.region is not None:
            is_instant = events["start_ns"] == events["end_ns"]
            overlaps = window.overlap_ns(events["start_ns"], events["end_ns"]) > 0
            events = events[overlaps | (is_instant & window.contains(events["end_ns"]))]
        yield events


def _events_batch(rank: AlignedRank, events: Rows, names: list[str]) -> pd.DataFrame:
    paths, path = rank.log.paths, events["path"]
    name_codes = pd.Index(names).get_indexer(pd.Index(paths.name))
    return pd.DataFrame(
        {
            "rank": np.full(len(events), rank.number),
            "thread": events["thread"],
            "region": pd.Categorical.from_codes(name_codes[path], pd.Index(names)),
            "start_s": events["start_ns"] / NS_PER_S,
            "end_s": events["end_ns"] / NS_PER_S,
            "duration_s": (events["end_ns"] - events["start_ns"]) / NS_PER_S,
            "start_ns": events["start_ns"],
            "end_ns": events["end_ns"],
            "parent": pd.Categorical.from_codes(name_codes[paths.parent[path]], pd.Index(names)),
            "depth": paths.depth[path],
            "kind": pd.Categorical.from_codes(paths.kind[path], pd.Index(KINDS)),
            "offload": paths.offload[path],
            "open": events["flags"] & EVENT_OPEN > 0,
            "continues": events["flags"] & EVENT_CONTINUES > 0,
        }
    )
