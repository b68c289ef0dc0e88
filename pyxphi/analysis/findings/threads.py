"""The time that a rank's threads lose to each other."""

from collections.abc import Iterator

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.findings.loss import Evidence, Loss
from pyxphi.analysis.findings.starvation import Starvation
from pyxphi.analysis.notes import Code, note
from pyxphi.analysis.pop.thread_time import ThreadTime


def thread_losses(evidence: Evidence, starvation: Starvation, file_s: float) -> Iterator[Loss]:
    """`file_s` is the mean rank's reading and writing, during which its other threads idle too."""
    hybrid, runtime_s = evidence.pop.hybrid, evidence.pop.runtime_s
    if not hybrid:
        return

    def loss(code: Code, measured_s: float, certain_s: float) -> Loss:
        return Loss(min(certain_s, measured_s), "pop", note(code, share=measured_s / runtime_s))

    if not (additive := hybrid.additive):
        tree = hybrid.multiplicative
        idle_s = ((tree.mpi_parallel_efficiency - tree.parallel_efficiency).value or 0) * runtime_s
        yield loss(Code.IDLE_THREADS, idle_s, idle_s)
        return
    serial_s, waiting_s = (
        (1 - (each.value or 1)) * runtime_s
        for each in (additive.serial_region_efficiency, additive.openmp_region_efficiency)
    )
    teams = [time.team for time in evidence.breakdown.ranks]
    locked_s = sum(team.locked_ns for team in teams) / hybrid.threads / NS_PER_S
    on_cpu = 1 - float(starvation.main_share.mean())
    yield loss(Code.SERIAL_CODE, serial_s, (serial_s - file_s) * on_cpu)
    yield loss(Code.LOCK_CONTENTION, locked_s, locked_s * on_cpu)
    certain_s = waiting_s - locked_s
    if starvation.lost_s.any():
        uses = (evidence.uses.get(rank.number) for rank in evidence.run.ranks)
        uneven_ns = map(_uneven_ns, teams, (use.starved_range if use else (0, 0) for use in uses))
        certain_s = sum(uneven_ns) / hybrid.threads / NS_PER_S
    yield loss(Code.THREAD_IMBALANCE, waiting_s - locked_s, certain_s)


def _uneven_ns(team: ThreadTime, starved_range: tuple[float, float]) -> float:
    """Returns the waiting that is left if the busiest thread is the one that lacked a CPU most.

    Threads that lack a CPU wait for each other by turns. Only a difference in their totals remains.
    """
    least, most = starved_range
    busiest_ns = team.useful_ns.max() * (1 - most)
    return float(np.maximum(busiest_ns - team.useful_ns * (1 - least), 0).sum())
