"""A run's results as pandas tables, in which NaN is unavailable."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.energy.balance import OUTSIDE_NAME, Balance, balance_of
from pyxphi.analysis.energy.by_node import fitted_curves
from pyxphi.analysis.energy.sampled_states import ALL_MPI_CALLS, OFF_CPU
from pyxphi.analysis.energy.summary import BOTH
from pyxphi.analysis.figure import Quality, Unavailable
from pyxphi.analysis.mpi.activity import wait_matrix
from pyxphi.analysis.mpi.messages import MESSAGE_FIELDS, matched_messages
from pyxphi.analysis.offloads import Offload
from pyxphi.analysis.resources.summary import RankResources
from pyxphi.analysis.results import Results
from pyxphi.analysis.roofline import Point
from pyxphi.analysis.samples.of_run import self_weights, total_weights
from pyxphi.analysis.window import RankInWindow
from pyxphi.errors import InputError
from pyxphi.log.reader import Rows
from pyxphi.log.tables.regions import EVENT_CONTINUES, EVENT_OPEN, EVENTS, KINDS
from pyxphi.report import json_shapes
from pyxphi.report.energy_frame import DETAIL_COLUMNS, MAIN_COLUMNS, EnergyFrame
from pyxphi.report.json_text import fields_of, plain, shape

HYBRID_MODELS = ("multiplicative", "additive", "talp")

_ENERGY_COLUMNS = (*MAIN_COLUMNS, *DETAIL_COLUMNS)
_POWER_COLUMNS = ["node", "sensor", "scope", "source", "counted", "time_s", "power_w", "energy_j"]


def _frame(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([[row.get(name) for name in columns] for row in rows], columns=[*columns])


def _available(result: Any) -> Any:
    if isinstance(result, Unavailable):
        raise result.error()
    return result


def profile(results: Results) -> pd.DataFrame:
    rows = ({"region": name, "kind": it.kind, **vars(it)} for name, it in results.regions.items())
    columns = ["region", "kind", "calls", "recursive_calls", "open_calls", "total_s", "self_s"]
    frame = _frame(rows, [*columns, "rank_min_s", "rank_mean_s", "rank_max_s"])
    return frame.set_index("region", drop=False).rename_axis(None)


def rank_profile(results: Results) -> pd.DataFrame:
    frames = []
    for rank in results.run.ranks:
        paths, times = rank.log.paths, rank.times
        columns = {"rank": rank.number, "region": paths.name, "calls": times.calls}
        columns["total_s"] = np.where(paths.recursive, 0, times.total_ns) / NS_PER_S
        frames.append(pd.DataFrame(columns | {"self_s": times.self_ns / NS_PER_S})[times.ran])
    return pd.concat(frames).groupby(["rank", "region"], as_index=False).sum()


def butterfly(results: Results) -> pd.DataFrame:
    rows = (
        edge._asdict() | vars(times) | {"calls": times.calls - times.recursive_calls}
        for edge, times in results.call_edges.items()
    )
    return _frame(rows, ["caller", "callee", "calls", "recursive_calls", "total_s", "self_s"])


def events(results: Results) -> pd.DataFrame:
    """Returns the instances that reach into the window, uncut, by rank and start."""
    names = pd.Index(sorted(set(results.run.paths.name[1:])))
    batches = (
        _events(rank, rows, names) for rank in results.run.ranks for rows in _events_in(rank)
    )
    return pd.concat(batches).sort_values(
        ["rank", "start_ns", "depth"], kind="stable", ignore_index=True
    )


def _events_in(rank: RankInWindow) -> Iterator[Rows]:
    yield np.empty(0, EVENTS.fields)  # gives a run without regions its columns
    for rows in rank.events():
        if rank.window.region is not None:
            is_instant = rows["start_ns"] == rows["end_ns"]
            overlaps = rank.window.overlap_ns(rows["start_ns"], rows["end_ns"]) > 0
            rows = rows[overlaps | (is_instant & rank.window.contains(rows["end_ns"]))]
        yield rows


def _events(rank: RankInWindow, rows: Rows, names: "pd.Index[str]") -> pd.DataFrame:
    paths, path = rank.log.paths, rows["path"]
    name_codes = names.get_indexer(pd.Index(paths.name))
    return pd.DataFrame(
        {
            "rank": np.full(len(rows), rank.number),
            "thread": rows["thread"],
            "region": pd.Categorical.from_codes(name_codes[path], names),
            "start_s": rows["start_ns"] / NS_PER_S,
            "end_s": rows["end_ns"] / NS_PER_S,
            "duration_s": (rows["end_ns"] - rows["start_ns"]) / NS_PER_S,
            "start_ns": rows["start_ns"],
            "end_ns": rows["end_ns"],
            "parent": pd.Categorical.from_codes(name_codes[paths.parent[path]], names),
            "depth": paths.depth[path],
            "kind": pd.Categorical.from_codes(paths.kind[path], pd.Index(KINDS)),
            "offload": paths.offload[path],
            "open": rows["flags"] & EVENT_OPEN > 0,
            "continues": rows["flags"] & EVENT_CONTINUES > 0,
        }
    )


def offloads(results: Results) -> pd.DataFrame:
    rows = (
        {"rank": rank.number, "offload": name, **plain(offload)}
        for rank, own in zip(results.logs.ranks, results.offloads.by_rank, strict=True)
        for name, offload in own.by_name.items()
    )
    figures = ("device_s", "transfer_s", "bytes_to_device", "bytes_from_device")
    return _frame(rows, ["rank", "offload", *plain(Offload())]).astype(
        dict.fromkeys(figures, float)
    )


def kernels(results: Results) -> pd.DataFrame:
    found = plain(json_shapes.kernels_with_energy(results))
    figures = ["device_s", "energy_j", "low_j", "high_j"]
    columns = ["kernel", "calls", *figures, "method", "untimed_calls", "regions", "devices"]
    rows = ({"kernel": name, **keys} for name, keys in found.items())
    return _frame(rows, [*columns, "partial", "unavailable"]).astype(dict.fromkeys(figures, float))


def energy(results: Results, by_sensor: bool, summed: bool) -> pd.DataFrame:
    """Returns a row per region and scope or sensor. The time outside all regions comes last."""
    run, sheets = results.attribution, list[tuple[dict[str, Any], Any]]()
    if by_sensor:
        for total, sensor in zip(results.energy_totals.sensors, run.sensors, strict=True):
            if sensor.estimate:
                sheets.append((vars(total) | {"sensor": total.name}, balance_of(run, [sensor])))
    else:
        sheets = _by_scope(results.energy.balances, summed)
    keys = ["node", "sensor", "scope", "counted"] if by_sensor else ["scope"]
    return _energy_frame(sheets, ["region", *keys], OUTSIDE_NAME)


def function_energy(results: Results, summed: bool) -> pd.DataFrame:
    """Returns a row per sampled function and scope. The time on no CPU comes last."""
    frame = _energy_frame(
        _by_scope(results.function_energy, summed), ["function", "scope"], OFF_CPU
    )
    return frame[frame["function"] != ALL_MPI_CALLS].reset_index(drop=True)


def _by_scope(
    balances: Mapping[str, Balance], summed: bool
) -> list[tuple[dict[str, Any], Balance]]:
    sheets = [({"scope": scope}, it) for scope, it in balances.items()]
    return sheets[-1:] if summed else [it for it in sheets if it[0]["scope"] != BOTH]


def _energy_frame(
    sheets: list[tuple[dict[str, Any], Balance]], keys: list[str], outside: str
) -> pd.DataFrame:
    rows = (
        labels
        | {keys[0]: name, **plain(shape(it) | {"joint": None})}
        | {f"joint_{key}": value for key, value in (vars(it.joint) if it.joint else {}).items()}
        for labels, balance in sheets
        for name, it in (*balance.regions.items(), (outside, balance.outside))
    )
    figures = [column for column in _ENERGY_COLUMNS if column.endswith(("_j", "_w", "_s"))]
    frame = _frame(rows, [*keys, *_ENERGY_COLUMNS]).astype(dict.fromkeys(figures, float))
    return EnergyFrame(frame)


def power(results: Results) -> pd.DataFrame:
    """Returns a row per good reading. `energy_j` counts from the program's start, without gaps.

    A counter's `power_w` is its mean since the reading before. It is NaN across a gap.
    """
    frames = []
    for series, curve in fitted_curves(results.run, results.attribution):
        sensor, described = series.sensor, series.sensor.description
        labels = sensor.node, described.name, described.scope, described.source, sensor.counted
        for number, (block, watts) in enumerate(series.powers()):
            columns = *labels, block.time_ns / 1e9, watts, curve.energy_j(0, block.time_ns)
            frame = pd.DataFrame(dict(zip(_POWER_COLUMNS, columns, strict=True)))
            frames.append(frame[min(number, 1) :])
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_POWER_COLUMNS)


def procedure(results: Results, given: Mapping[str, float]) -> pd.DataFrame:
    found = results.procedure_given(given)
    rows = [
        {"rank": rank, **plain(it)} for rank, it in (*found.ranks.items(), ("all", found.overall))
    ]
    return (
        pd.DataFrame(rows).set_index("rank").astype(float).assign(energy_source=found.energy_source)
    )


def pop(results: Results, hybrid: str) -> pd.DataFrame:
    if hybrid not in HYBRID_MODELS:
        raise InputError(f"hybrid cannot be {hybrid!r}; use one of {', '.join(HYBRID_MODELS)}")
    keys = plain(results.pop)
    row = dict(takewhile(lambda item: item[0] != "source", keys.items()))
    row |= {f"hybrid_{name}": it for name, it in ((keys["hybrid"] or {}).get(hybrid) or {}).items()}
    row |= {
        f"device_{name}": it for name, it in (keys["devices"] or {}).items() if name != "devices"
    }
    frame = pd.DataFrame([row], dtype=float)
    frame.attrs = {name: keys[name] for name in ("source", "unavailable", "notes")}
    return frame


def traffic(results: Results) -> pd.DataFrame:
    return pd.DataFrame(vars(_available(results.mpi.traffic)), dtype=np.int64)


def waits(results: Results) -> pd.DataFrame:
    return pd.DataFrame(vars(wait_matrix(_available(results.breakdown.waits))))


def critical_path(results: Results) -> pd.DataFrame:
    useful_s = {name: it.useful_mean_s for name, it in _available(results.mpi.regions).items()}
    times_s = _available(results.mpi.critical_path).regions_s.items()
    rows = [(name, time_s, useful_s.get(name, 0.0)) for name, time_s in times_s]
    return pd.DataFrame(rows, columns=["region", "path_s", "useful_mean_s"])


def messages(results: Results) -> pd.DataFrame:
    window, batches = results.run.window, matched_messages(_available(results.trace))
    inside = (rows[window.contains(rows["send_start_ns"])] for rows in batches)
    frame = pd.DataFrame(np.concatenate([np.empty(0, MESSAGE_FIELDS), *inside]))
    times = {name: name.replace("_ns", "_s") for name in frame.columns if name.endswith("_ns")}
    return frame.assign(**{name: frame[name] / NS_PER_S for name in times}).rename(columns=times)


def counters(results: Results) -> pd.DataFrame:
    found = results.counters
    rows = [
        (region, side, name, is_derived, it.value, bool(it.quality & Quality.ESTIMATED))
        for is_derived, by_side in ((False, found.counts), (True, found.rates))
        for side, by_region in by_side.items()
        for region, own in by_region.items()
        for name, it in (fields_of(own) if is_derived else vars(own)["events"]).items()
    ]
    columns = ["region", "side", "name", "is_derived", "value", "estimated"]
    return pd.DataFrame(rows, columns=columns).astype({"value": float})


def roofline(results: Results) -> pd.DataFrame:
    rows = ({"region": name, **plain(point)} for name, point in results.roofline.regions.items())
    frame = _frame(rows, ["region", *(it.name for it in fields(Point)), "reason"])
    frame.attrs["ceilings"] = plain(results.roofline.ceilings)
    return frame


def samples(results: Results, by_line: bool) -> pd.DataFrame:
    rows = plain(results.samples.lines if by_line else results.samples.functions)
    place = ["language", "file", "function", *["line", "text"] * by_line]
    return _frame(rows, [*place, "self_share", "total_share"])


def rank_samples(results: Results) -> pd.DataFrame:
    found, rows = results.sampled_stacks, []
    for rank, paths in found.paths_by_rank.items():
        own, whole = self_weights(paths), paths.total()
        for name, total in sorted(total_weights(paths).items(), key=lambda it: -own[it[0]]):
            times_s = (
                (own[name] / NS_PER_S, total / NS_PER_S) if found.is_time else (np.nan, np.nan)
            )
            rows.append((rank, name, own[name] / whole, total / whole, *times_s))
    columns = ["rank", "function", "self_share", "total_share", "self_s", "total_s"]
    return pd.DataFrame(rows, columns=columns)


def resources(results: Results) -> pd.DataFrame:
    columns = [it.name for it in fields(RankResources)]
    figures = dict.fromkeys(columns[columns.index("threads") :], float)
    return _frame(plain(results.resources.ranks), columns).astype(figures)
