"""Splits the time that ranks lose to each other among its causes.

The efficiencies say where a rank waited, but not why. A rank that lacks a CPU or writes a file
holds the others up too, which shows as imbalance, serialisation or transfer. So each of those is
first reduced by all that these two causes could explain, and that part is put down to them.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Floats
from pyxphi.analysis.findings.file_io import FileTime
from pyxphi.analysis.findings.loss import Evidence, Loss, called_from, mostly_in
from pyxphi.analysis.findings.starvation import Starvation
from pyxphi.analysis.mpi.trace import ONE_SIDED_WAITS
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.profile import OUTSIDE_REGIONS
from pyxphi.analysis.samples.of_run import inclusive
from pyxphi.analysis.samples.stacks import CallPath, is_in_mpi, is_programs

_NO_MESSAGES = ("MPI_Init", "MPI_Finalize", "MPI_Session_", "MPI_File_")
_MOST = 0.6
# What a good MPI needs when it has its CPUs, and so what a lack of them cannot explain.
_QUICK_BYTES_PER_S, _QUICK_CALL_S = 10e9, 3e-7


@dataclass
class RankLosses:
    losses: list[Loss] = field(default_factory=list)
    starved_s: float = 0.0  # of the mean rank, with its waiting for starved ranks
    file_s: float = 0.0  # likewise

    def unexplained_s(self, lost_s: float, by_files_s: float, by_starving_s: float) -> float:
        """Puts as much of a loss down to files, and then to starvation, as each can explain."""
        by_files_s = min(max(by_files_s, 0), max(lost_s, 0))
        by_starving_s = min(max(by_starving_s, 0), max(lost_s - by_files_s, 0))
        self.file_s += by_files_s
        self.starved_s += by_starving_s
        return lost_s - by_files_s - by_starving_s


def rank_losses(evidence: Evidence, starvation: Starvation, files: FileTime) -> RankLosses:
    pop = evidence.pop
    if evidence.run.logs.size == 1 or not pop.useful_s:
        return RankLosses([], float(starvation.lost_s.mean()), float(files.total_s.mean()))
    useful_s = np.array(pop.useful_s)
    starved_s = starvation.within(useful_s)
    found = RankLosses([], float(starved_s.mean()), float(files.outside_mpi_s.mean()))
    # The imbalance comes last, since it may take back a part of what files explain of the waiting.
    _add_communication(evidence, found, useful_s, starvation, files)
    _add_imbalance(evidence, found, useful_s, starvation, files)
    found.starved_s = max(found.starved_s, float(starvation.lost_s.mean()))
    found.file_s = max(found.file_s, float(files.total_s.mean()))
    return found


def _add_imbalance(
    evidence: Evidence, found: RankLosses, useful_s: Floats, starvation: Starvation, files: FileTime
) -> None:
    work_s = np.maximum(useful_s - files.outside_mpi_s, 0)
    on_cpu_s = work_s - starvation.within(work_s)
    slowest = int(on_cpu_s.argmax())
    lost_s, uneven_s = (float(each.max() - each.mean()) for each in (useful_s, work_s))
    # One rank's files can even out another's excess of work, which then shows as waiting by turns.
    hidden_s = min(max(uneven_s - lost_s, 0), found.file_s - float(files.outside_mpi_s.mean()))
    found.file_s -= hidden_s
    lost_s += hidden_s
    by_files_s = lost_s - uneven_s
    excess_s = min(float(each[slowest] - each.mean()) for each in (work_s, on_cpu_s))
    lost_s = found.unexplained_s(lost_s, by_files_s, lost_s - max(by_files_s, 0) - excess_s)
    if lost_s <= 0:
        return
    outside = Code.OUTSIDE_MPI_AND_REGIONS if evidence.regions else Code.OUTSIDE_MPI
    factor, place = float(work_s[slowest] / work_s.mean()), note(outside)
    if region := _excess_region(evidence, slowest):
        factor, place = region[1], note(Code.IN_REGION, region=region[0])
    compared_s = work_s if hidden_s else useful_s
    words = note(
        Code.LOAD_IMBALANCE,
        efficiency=float(compared_s.mean() / compared_s.max()),
        basis=note(Code.WITHOUT_FILES) if hidden_s else None,
        rank=slowest,
        factor=factor,
        place=place,
        function=_excess_function(evidence, slowest),
    )
    found.losses.append(Loss(lost_s, "pop", words))


def _excess_region(evidence: Evidence, slowest: int) -> tuple[str, float] | None:
    """Returns the region in which a rank is furthest above the mean, and by what factor."""
    by_rank = [Counter[str]() for _ in evidence.run.ranks]
    for rank, time, own in zip(evidence.run.ranks, evidence.breakdown.ranks, by_rank, strict=True):
        useful_ns = (time.path_ns - time.path_mpi_ns).tolist()
        for name, time_ns in zip(
            [OUTSIDE_REGIONS, *rank.log.paths.name[1:]], useful_ns, strict=True
        ):
            own[name] += time_ns
    own = by_rank[slowest]
    mean_ns = {name: sum(each[name] for each in by_rank) / len(by_rank) for name in own}
    name = max(sorted(own), key=lambda name: own[name] - mean_ns[name])
    return (name, own[name] / mean_ns[name]) if name != OUTSIDE_REGIONS and mean_ns[name] else None


def _excess_function(evidence: Evidence, slowest: int) -> Note | None:
    """Names the deepest call path that holds most of a rank's CPU time above the mean."""
    samples = evidence.samples
    if not samples.is_time or slowest not in samples.paths_by_rank:
        return None
    own, everyones = (
        inclusive(Counter({path: ns for path, ns in paths.items() if not is_in_mpi(path)}))
        for paths in (samples.paths_by_rank[slowest], samples.paths)
    )
    excess_ns = {path: ns - everyones[path] / len(samples.ranks) for path, ns in own.items()}
    useful_s = evidence.pop.useful_s or [0.0]
    # Samples see only the CPU, and the excess may have been spent asleep.
    if excess_ns.get((), 0) <= max(useful_s[slowest] - np.mean(useful_s), 0) * NS_PER_S / 4:
        return None
    holders = [path for path, ns in excess_ns.items() if ns >= _MOST * excess_ns[()]]
    deepest: CallPath = max(holders, key=lambda path: (len(path), excess_ns[path], path))
    named = [place.function for place in deepest if is_programs(place)]
    return note(Code.EXCESS_IN, functions=named[-2:]) if named else None


def _add_communication(
    evidence: Evidence, found: RankLosses, useful_s: Floats, starvation: Starvation, files: FileTime
) -> None:
    """The launch is a loss of its own, and is taken out of the others."""
    pop, runtime_s = evidence.pop, evidence.pop.runtime_s
    setup_s, setup_waiting_s = pop.setup_s or 0, pop.setup_waiting_s or 0
    launch_s = found.unexplained_s(setup_s, 0, starvation.main_share.max() * runtime_s)
    found.losses.append(Loss(launch_s, "mpi", note(Code.STARTUP, share=setup_s / runtime_s)))
    in_calls, in_waits = _places(evidence, setup_s, setup_waiting_s)
    # Ranks may be held up by each other's delays in turn, and the longest rank has its own already.
    starved_s = starvation.within(useful_s)
    of_longest_s = useful_s.max() - (useful_s - files.outside_mpi_s).max()
    by_files_s = min(files.total_s.sum() - of_longest_s, 2 * files.total_s.max())
    lost_s = runtime_s - setup_s - float(useful_s.max())

    if not (ideal := pop.ideal_runtime_s):
        by_starving_s = starvation.main_share.max() * lost_s
        lost_s = found.unexplained_s(lost_s, by_files_s, by_starving_s)
        found.losses.append(_unsplit_loss(evidence, lost_s, in_calls))
        return
    # Where the replay adds waits of its own, no more can be lost than really was.
    waiting_s = min(ideal.value - setup_waiting_s - float(useful_s.max()), lost_s)
    moving_s = lost_s - max(waiting_s, 0)
    waiting_s = found.unexplained_s(waiting_s, by_files_s, starved_s.sum() - starved_s.max())
    found.losses.append(Loss(waiting_s, "mpi", _serialisation(evidence, waiting_s, in_waits)))
    by_starving_s = min((starvation.main_s - starved_s).sum(), moving_s - _least_moving_s(evidence))
    moving_s = found.unexplained_s(moving_s, 0, by_starving_s)
    code = Code.TRANSFER if _crosses_nodes(evidence) else Code.TRANSFER_WITHIN_NODE
    words = note(code, efficiency=pop.transfer_efficiency.value, time_s=moving_s, place=in_calls)
    found.losses.append(Loss(moving_s, "mpi", words))


def _serialisation(evidence: Evidence, lost_s: float, place: Note | None) -> Note:
    efficiency = evidence.pop.serialisation_efficiency.value
    seconds, awaited = evidence.mpi.awaited_s or [0.0], None
    replay = evidence.breakdown.replay
    if replay and (late_s := float(replay.after_finalize_ns.max()) / NS_PER_S) > _MOST * lost_s > 0:
        early = int(replay.after_finalize_ns.argmax())
        return note(Code.EARLY_FINALIZE, efficiency=efficiency, rank=early, time_s=late_s)
    if any(seconds):
        awaited = note(Code.MOST_AWAITED, rank=seconds.index(max(seconds)))
    return note(Code.SERIALISATION, efficiency=efficiency, awaited=awaited, place=place)


def _unsplit_loss(evidence: Evidence, lost_s: float, place: Note | None) -> Loss:
    """Without a replay, waiting cannot be told from moving data."""
    calls = (evidence.mpi.functions or {}).items()
    one_sided = {name: it.total_s for name, it in calls if name.startswith(ONE_SIDED_WAITS)}
    if one_sided and sum(one_sided.values()) > lost_s / 2:
        name = max(one_sided, key=one_sided.__getitem__)
        code = Code.WINDOW_LOCK if name.startswith("MPI_Win_lock") else Code.ONE_SIDED
        words = note(code, function=name, time_s=one_sided[name], site=_site_of(evidence, name))
        return Loss(lost_s, "mpi", words)
    efficiency = evidence.pop.communication_efficiency.value
    words = note(Code.COMMUNICATION, efficiency=efficiency, time_s=lost_s, place=place)
    return Loss(lost_s, "mpi" if calls else "pop", words)


def _least_moving_s(evidence: Evidence) -> float:
    """Returns the time that a good MPI would need for the busiest rank's messages."""
    return max(
        sum(
            size / 2 / _QUICK_BYTES_PER_S + calls * _QUICK_CALL_S
            for calls, _, size, _ in time.by_function.values()
            if size
        )
        for time in evidence.breakdown.ranks
    )


def _crosses_nodes(evidence: Evidence) -> bool:
    """Tells whether a notable part of the bytes may have gone from one node to another."""
    traffic, ranks = evidence.mpi.traffic, evidence.run.ranks
    if len(evidence.run.logs.nodes) == 1 or not traffic:
        return False
    node_of = np.array([rank.node for rank in ranks])
    local_bytes = traffic.bytes[node_of[traffic.sender] == node_of[traffic.receiver]].sum()
    all_bytes = sum(it[2] for time in evidence.breakdown.ranks for it in time.by_function.values())
    return bool(2 * local_bytes <= 0.9 * all_bytes)  # Both of its ends count a message's bytes.


def _places(
    evidence: Evidence, setup_s: float, setup_waiting_s: float
) -> tuple[Note | None, Note | None]:
    """Returns where most time goes to communicating, and where most goes to waiting."""
    mpi = evidence.mpi
    regions = (mpi.regions or {}).items()
    waiting_s = {name: region.waiting_mean_s.value or 0 for name, region in regions}
    rest_s = {name: region.mpi_mean_s - waiting_s[name] for name, region in regions}
    if OUTSIDE_REGIONS in rest_s:
        rest_s[OUTSIDE_REGIONS] -= setup_s - setup_waiting_s
        waiting_s[OUTSIDE_REGIONS] -= setup_waiting_s
    calls = [name for name in mpi.functions or () if not name.startswith(_NO_MESSAGES)]
    costliest = None
    if calls:
        costliest = note(Code.COSTLIEST_CALL, function=calls[0], site=_site_of(evidence, calls[0]))
    return mostly_in(rest_s) or costliest, mostly_in(waiting_s) or costliest


def _site_of(evidence: Evidence, call: str) -> Note | None:
    sites = (each for each in evidence.call_sites if each.call == call)
    return called_from(next((it.caller for it in sites if it.share_of_call >= 0.5), None))
