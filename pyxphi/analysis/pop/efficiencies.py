"""The POP efficiencies of one run. docs/pop.md has the definitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Floats
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.breakdown import Breakdown
from pyxphi.analysis.mpi.call_time import NEGLIGIBLE_SHARE
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.pop.devices import DeviceEfficiencies, device_efficiencies
from pyxphi.analysis.pop.hybrid import Hybrid, efficiency, hybrid_of
from pyxphi.analysis.window import RunInWindow
from pyxphi.log.tables.mpi import MPI_GROUP
from pyxphi.log.tables.resources import THREAD_NAME_NOTES


@dataclass(frozen=True)
class NodeBalance:
    between_nodes: Figure
    within_nodes: Figure


@dataclass(frozen=True)
class Pop:
    """A field is None where it does not apply, as `hybrid` does not without threads."""

    runtime_s: float
    ideal_runtime_s: Figure
    parallel_efficiency: Figure
    load_balance: Figure
    communication_efficiency: Figure
    serialisation_efficiency: Figure
    transfer_efficiency: Figure
    source: Literal["MPI trace", "declared regions"]
    useful_s: list[float] | None
    setup_s: float | None  # of the busiest rank
    setup_waiting_s: float | None  # the part of that beyond the least of any rank
    node_load_balance: NodeBalance | None
    hybrid: Hybrid | Unavailable | None
    devices: DeviceEfficiencies | Unavailable | None
    notes: list[Note]


def pop_of(run: RunInWindow, parts: Breakdown) -> Pop:
    runtime_ns, useful_ns, is_traced = (
        run.window.length_ns,
        parts.useful_ns,
        parts.why_untraced is None,
    )
    source: Literal["MPI trace", "declared regions"]
    source = "MPI trace" if is_traced else "declared regions"
    if isinstance(useful_ns, Unavailable):
        why, devices = useful_ns, device_efficiencies(run, useful_ns)
        unknown, lacking = (why, why, why, why, why, why), (None, None, None, None)
        hybrid = _hybrid_without_mpi(run, parts, why)
        return Pop(run.window.length_s, *unknown, source, *lacking, hybrid, devices, [])
    ideal_ns = parts.replay and Value(parts.replay.ideal_ns, Quality.MODELLED)
    mean_ns, most_ns = float(useful_ns.mean()), float(useful_ns.max())
    setup_ns = parts.ranks[int(useful_ns.argmax())].setup_ns
    setup_waiting_ns = setup_ns - min(time.setup_ns for time in parts.ranks)
    teams, offload_ns = [time.team for time in parts.ranks], _offload_ns(run, parts)
    outside_mpi_ns = sum(team.threads - 1 for team in teams) * runtime_ns + float(useful_ns.sum())
    devices = device_efficiencies(run, efficiency(outside_mpi_ns - offload_ns, outside_mpi_ns))
    return Pop(
        runtime_s=run.window.length_s,
        ideal_runtime_s=ideal_ns / NS_PER_S,
        parallel_efficiency=efficiency(mean_ns, runtime_ns),
        load_balance=efficiency(mean_ns, most_ns),
        communication_efficiency=efficiency(most_ns, runtime_ns),
        serialisation_efficiency=efficiency(most_ns, ideal_ns),
        transfer_efficiency=efficiency(ideal_ns, runtime_ns),
        source=source,
        useful_s=(useful_ns / NS_PER_S).tolist(),
        setup_s=setup_ns / NS_PER_S if is_traced else None,
        setup_waiting_s=setup_waiting_ns / NS_PER_S if is_traced else None,
        node_load_balance=_node_balance(run, useful_ns),
        hybrid=hybrid_of(useful_ns, teams, runtime_ns, ideal_ns, offload_ns if devices else 0),
        devices=devices,
        notes=list(_notes(run, parts)),
    )


def _hybrid_without_mpi(
    run: RunInWindow, parts: Breakdown, why: Unavailable
) -> Hybrid | Unavailable | None:
    """A single rank's threads wait for each other in the same way, whatever MPI it may hide."""
    teams, runtime_ns = [time.team for time in parts.ranks], run.window.length_ns
    hybrid = hybrid_of(np.full(len(teams), runtime_ns), teams, runtime_ns, why, 0)
    is_alone = run.logs.size == 1 and parts.why_untraced is not None
    return hybrid if is_alone or hybrid is None else why


def _node_balance(run: RunInWindow, useful_ns: Floats) -> NodeBalance | None:
    if len(run.logs.nodes) == 1:
        return None
    _, node_of_rank = np.unique([rank.node for rank in run.ranks], return_inverse=True)
    most_ns = float(np.max(np.bincount(node_of_rank, useful_ns) / np.bincount(node_of_rank)))
    return NodeBalance(efficiency(useful_ns.mean(), most_ns), efficiency(most_ns, useful_ns.max()))


def _offload_ns(run: RunInWindow, parts: Breakdown) -> int:
    """Returns the useful time that the ranks spent inside offloads."""
    in_offload = run.paths.inside(run.paths.offload)
    return sum(
        int((time.path_ns - time.path_mpi_ns)[in_offload[run.merged_path_of[rank.number]]].sum())
        for rank, time in zip(run.ranks, parts.ranks, strict=True)
    )


def _notes(run: RunInWindow, parts: Breakdown) -> Iterator[Note]:
    runtime_ns, size = run.window.length_ns, run.logs.size
    if parts.why_untraced is not None and size > 1:
        yield note(Code.DECLARED_COMMUNICATION)
    if parts.replay and parts.replay.ideal_ns > runtime_ns * 1.001:
        yield note(Code.IDEAL_IS_SLOWER)
    if parts.replay and parts.replay.relaxed_calls:
        yield note(Code.RELAXED_CALLS, calls=parts.replay.relaxed_calls)
    polling_ns = [time.between_polls_ns for time in parts.ranks]
    if (most_ns := max(polling_ns)) > NEGLIGIBLE_SHARE * runtime_ns:
        yield note(Code.POLLING, rank=polling_ns.index(most_ns), time_s=most_ns / NS_PER_S)
    if absent := sum(not rank.scope.length_ns for rank in run.ranks):
        yield note(Code.ABSENT_RANKS, absent=absent, size=size)
    if any(rank.log.attrs(MPI_GROUP).get("has_fortran_bindings") for rank in run.ranks):
        yield note(Code.FORTRAN_BINDINGS)
    if parts.why_untraced is None and size > 1 and (libraries := _other_communication(run.logs)):
        yield note(Code.OTHER_COMMUNICATION, libraries=libraries)


def _other_communication(logs: RunLogs) -> list[str]:
    """Returns the libraries besides MPI that the ranks talk through, by their threads' names."""
    notes = (each for rank in logs.ranks for each in rank.log.notes(THREAD_NAME_NOTES))
    names = " ".join({each["name"].lower() for each in notes})
    return [library for library in ("Gloo", "NCCL") if library.lower() in names]
