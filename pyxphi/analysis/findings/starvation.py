"""Time in which the ranks were ready to run and got no CPU, and the reason for it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Floats
from pyxphi.analysis.findings.loss import Evidence, Loss
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.resources.of_rank import RankUse
from pyxphi.analysis.resources.summary import cpu_list

# A rank waits less than this for its node's services and for pyxphi's own threads.
NOTABLE_SHARE = 0.03
_CROWDED = 1.1  # the CPUs that a set's threads must want, for each that it has


@dataclass(frozen=True)
class Starvation:
    """By rank, in the order of `RunInWindow.ranks`. All are 0 where the lack is not notable."""

    lost_s: Floats  # by its mean thread
    main_s: Floats  # the time that its main thread lacked a CPU
    main_share: Floats  # the same, as a part of the time in which it wanted one

    def within(self, time_s: Floats) -> Floats:
        """Returns how much of some of each main thread's time may have been without a CPU."""
        return np.minimum(self.main_share * time_s, self.main_s)


def starvation_of(evidence: Evidence) -> Starvation:
    rows = [_of_rank(evidence.uses.get(rank.number)) for rank in evidence.run.ranks]
    return Starvation(*np.array(rows).T)


def _of_rank(use: RankUse | None) -> tuple[float, float, float]:
    if use is None or not use.observed_ns:
        return 0.0, 0.0, 0.0
    stolen = use.stolen_share / (1 - use.stolen_share + 1e-9)
    lacked_ns = use.mean_queued_ns + stolen * use.mean_cpu_ns
    if lacked_ns < NOTABLE_SHARE * use.observed_ns:
        return 0.0, 0.0, 0.0
    main_ns = use.main_queued_ns + stolen * use.main_cpu_ns
    main_share = main_ns / max(use.main_cpu_ns + main_ns, 1)
    return min(lacked_ns, use.observed_ns) / NS_PER_S, main_ns / NS_PER_S, main_share


def starvation_loss(evidence: Evidence, starvation: Starvation, time_s: float) -> Loss:
    """Words the loss by its cause on the node of the rank that lacked most."""
    run = evidence.run
    worst = run.ranks[int(starvation.lost_s.argmax())]
    shares = starvation.lost_s / run.window.length_s
    is_like_worst = shares >= shares.max() / 3
    lack = note(
        Code.LACK_OF_CPU,
        ranks=[rank.number for rank, it in zip(run.ranks, is_like_worst, strict=True) if it],
        share=float(shares[is_like_worst].mean()),
    )
    return Loss(time_s, "resources", _cause(evidence, worst.number, worst.node, lack))


def _cause(evidence: Evidence, rank: int, node: str, lack: Note) -> Note:
    use = evidence.uses[rank]
    load = next(each for each in evidence.resources.nodes if each.node == node)
    numbers = [each.number for each in evidence.run.logs.nodes[node]]
    uses = {number: evidence.uses[number] for number in numbers if number in evidence.uses}
    if use.stolen_share * use.cpu_ns > (use.queued_ns or 0):
        return note(Code.STARVED_BY_HYPERVISOR, lack=lack, node=node)
    mask, wanted = _most_crowded(use, list(uses.values()))
    if wanted >= _CROWDED * mask.bit_count():
        cpus = {"lack": lack, "node": node, "wanted": wanted, "count": mask.bit_count()}
        if mask.bit_count() >= (load.cpu_count or 0):
            return note(Code.STARVED_BY_OWN_THREADS, **cpus)  # type: ignore[arg-type]
        sharers = [n for n, it in uses.items() if any(own & mask for own in it.wanted_ns)]
        return note(Code.STARVED_BY_AFFINITY, **cpus, ranks=sharers, cpus=cpu_list(mask))  # type: ignore[arg-type]
    # Others can have taken no more CPU time from the ranks than they used.
    queued_cores = sum((it.queued_ns or 0) / max(it.observed_ns, 1) for it in uses.values())
    if load.other_cores and load.other_cores.value >= queued_cores / 2:
        return note(Code.STARVED_BY_OTHERS, lack=lack, node=node, cores=load.other_cores.value)
    return note(Code.CPU_STARVED, lack=lack)


def _most_crowded(use: RankUse, on_node: Sequence[RankUse]) -> tuple[int, float]:
    """Returns the rank's most crowded set of CPUs, and how many the threads within it wanted."""
    cores: Counter[int] = Counter()
    for each in on_node:
        cores.update({mask: it / max(each.observed_ns, 1) for mask, it in each.wanted_ns.items()})
    sets = [
        (mask, sum(it for own, it in cores.items() if not own & ~mask)) for mask in use.wanted_ns
    ]
    return max(sets, key=lambda each: each[1] / each[0].bit_count(), default=(1, 0.0))
