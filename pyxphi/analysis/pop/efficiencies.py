"""The POP efficiencies of one run. docs/pop.md has the definitions."""

from typing import Any

import numpy as np

from pyxphi.analysis.breakdown import Breakdown, RankTime, breakdown_of
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.call_time import NEGLIGIBLE_SHARE
from pyxphi.analysis.pop.devices import device_tree
from pyxphi.analysis.pop.hybrid import Hybrid, ratio
from pyxphi.analysis.window import Window
from pyxphi.errors import UnavailableError
from pyxphi.log.tables.mpi import MPI_GROUP

FROM_USEFUL_TIME = ("parallel_efficiency", "load_balance", "communication_efficiency")
FROM_REPLAY = ("ideal_runtime_s", "serialisation_efficiency", "transfer_efficiency")
_NOTHING_USEFUL = UnavailableError("no rank did anything but MPI", "choose a wider --region")


def explanation(error: UnavailableError) -> dict[str, str]:
    return {"reason": error.reason, "remedy": error.remedy}


def pop(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The `pop` of `report --json`. Each figure that is None has an entry in `unavailable`."""
    return logs.cached(("pop", window), lambda: _pop(logs, window))


def _pop(logs: RunLogs, window: Window) -> dict[str, Any]:
    parts = breakdown_of(logs, window)
    figures: dict[str, Any] = {
        "runtime_s": parts.runtime_ns / 1e9,
        **dict.fromkeys((FROM_REPLAY[0], *FROM_USEFUL_TIME, *FROM_REPLAY[1:])),
        "source": "declared regions" if "calls" in parts.unavailable else "MPI trace",
        **dict.fromkeys(("useful_s", "setup_s", "setup_waiting_s", "node_load_balance")),
        **dict.fromkeys(("hybrid", "devices")),
        "unavailable": {},
        "notes": [],
    }
    _add_devices(figures, logs, window, parts)
    if error := parts.unavailable.get("useful"):
        _mark(figures, error, *FROM_USEFUL_TIME, *FROM_REPLAY)
        return figures
    figures |= _from_useful_time(parts)
    if error := parts.unavailable.get("replay"):
        _mark(figures, error, *FROM_REPLAY)
    else:
        most_ns = max(time.useful_ns for time in parts.ranks)
        figures["ideal_runtime_s"] = parts.ideal_ns / 1e9
        figures["serialisation_efficiency"] = ratio(most_ns, parts.ideal_ns)
        figures["transfer_efficiency"] = ratio(parts.ideal_ns, parts.runtime_ns)
    for name in ("load_balance", "serialisation_efficiency"):
        if figures[name] is None:
            figures["unavailable"].setdefault(name, explanation(_NOTHING_USEFUL))
    _add_hybrid(figures, parts)
    figures["notes"] = _notes(parts)
    return figures


def _mark(figures: dict[str, Any], error: UnavailableError, *names: str) -> None:
    figures["unavailable"] |= dict.fromkeys(names, explanation(error))


def _from_useful_time(parts: Breakdown) -> dict[str, Any]:
    useful_ns = np.array([time.useful_ns for time in parts.ranks], float)
    _, node_of_rank = np.unique([time.rank.node for time in parts.ranks], return_inverse=True)
    node_means_ns = np.bincount(node_of_rank, useful_ns) / np.bincount(node_of_rank)
    by_node = {
        "between_nodes": ratio(useful_ns.mean(), node_means_ns.max()),
        "within_nodes": ratio(node_means_ns.max(), useful_ns.max()),
    }
    setup_ns = parts.ranks[int(useful_ns.argmax())].setup_ns
    least_setup_ns = min(time.setup_ns for time in parts.ranks)
    is_traced = "calls" not in parts.unavailable
    return {
        "parallel_efficiency": ratio(useful_ns.mean(), parts.runtime_ns),
        "load_balance": ratio(useful_ns.mean(), useful_ns.max()),
        "communication_efficiency": ratio(useful_ns.max(), parts.runtime_ns),
        "useful_s": (useful_ns / 1e9).tolist(),
        "setup_s": setup_ns / 1e9 if is_traced else None,
        "setup_waiting_s": (setup_ns - least_setup_ns) / 1e9 if is_traced else None,
        "node_load_balance": by_node if len(node_means_ns) > 1 else None,
    }


def _offload_ns(parts: Breakdown) -> float:
    return float(sum(map(_rank_offload_ns, parts.ranks)))


def _rank_offload_ns(time: RankTime) -> int:
    paths = time.rank.log.paths
    is_within = paths.offload.copy()
    for path in range(1, len(paths)):
        is_within[path] |= is_within[paths.parent[path]]
    return int((time.path_ns - time.path_mpi_ns)[is_within].sum())


def _add_devices(figures: dict[str, Any], logs: RunLogs, window: Window, parts: Breakdown) -> None:
    try:
        tree = figures["devices"] = device_tree(logs, window)
    except UnavailableError as error:
        _mark(figures, error, "devices")
        return
    if tree is None:
        return
    tree["offload_efficiency"] = None
    if "useful" not in parts.unavailable:
        all_but_mpi_ns = sum(
            (time.team.threads - 1) * parts.runtime_ns + time.useful_ns for time in parts.ranks
        )
        tree["offload_efficiency"] = ratio(all_but_mpi_ns - _offload_ns(parts), all_but_mpi_ns)


def _add_hybrid(figures: dict[str, Any], parts: Breakdown) -> None:
    if all(time.team.threads == 1 for time in parts.ranks):
        return
    for time in parts.ranks:
        if time.team.fault:
            reason = f"on rank {time.rank.number}, {time.team.fault}"
            _mark(figures, UnavailableError(reason, "see parallel_region in docs/pop.md"), "hybrid")
            return
    useful_ns = np.array([time.useful_ns for time in parts.ranks], float)
    hybrid = Hybrid(useful_ns, [time.team for time in parts.ranks], parts.runtime_ns)
    ideal_ns = None if "replay" in parts.unavailable else parts.ideal_ns
    figures["hybrid"] = hybrid.figures(ideal_ns, _offload_ns(parts) if figures["devices"] else 0)


def _notes(parts: Breakdown) -> list[str]:
    notes = []
    if "calls" in parts.unavailable and parts.size > 1:
        notes.append("Time in halo and reduce regions stands in for time in MPI.")
    if "replay" not in parts.unavailable:
        if parts.ideal_ns > parts.runtime_ns * 1.001:
            notes.append(
                "The ideal runtime exceeds the real one: the replay makes large sends and all "
                "collectives wait, and this MPI did not."
            )
        if parts.relaxed_calls:
            notes.append(
                f"{parts.relaxed_calls} calls would deadlock if large sends and all collectives "
                "waited. The replay lets them pass, as this MPI did."
            )
    polling = max(parts.ranks, key=lambda time: time.between_polls_ns)
    if polling.between_polls_ns > NEGLIGIBLE_SHARE * parts.runtime_ns:
        notes.append(
            f"Rank {polling.rank.number} spent {polling.between_polls_ns / 1e9:.3g} s between "
            "tests or probes that found nothing. That counts as useful, even if it only slept."
        )
    if absent := parts.absent_ranks:
        notes.append(
            f"{absent} of the {parts.size} ranks never entered the region and count as idle."
        )
    if any(time.rank.log.attrs(MPI_GROUP).get("has_fortran_bindings") for time in parts.ranks):
        notes.append("Fortran MPI bindings were loaded. Calls through them may count as useful.")
    return notes
