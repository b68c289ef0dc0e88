"""Counts of the whole process over any stretches of time, from its periodic samples."""

import numpy as np

from pyxphi.analysis.counters.by_region import Count, Floats, add_counts, event_set
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.window import Window
from pyxphi.counters.tables import PROCESS, CountedEvent, Role

# A result is an estimate once this share of it comes from scaling or from splitting samples.
_DOUBTFUL_SHARE = 0.01


def process_count(rank: AlignedRank, role: Role, stretches: Window) -> Count | None:
    """What the process counted during `stretches`, such as its useful time or its halos.

    A step between two samples that lies partly inside is split by the rates inside and outside,
    which are fitted over all steps. Splitting by time alone would credit useful work with the
    instructions of a rank that spins in MPI.
    """
    counted = event_set(rank)
    if not rank.log.has(PROCESS.name):
        return None
    samples = rank.read(PROCESS.name)
    terms = []
    for event, weight in counted.weights(role).items():
        count = _count_during(samples[samples["event"] == event], stretches, counted.events[event])
        terms.append(count and Count(count.value * weight, count.estimated))
    return add_counts(terms)


def process_event_counts(logs: RunLogs, window: Window) -> dict[str, Count | None]:
    """Each event during the window, summed over ranks; nothing if no process was sampled."""
    if not any(rank.log.has(PROCESS.name) for rank in logs.ranks):
        return {}
    by_rank = [_event_counts(rank, window) for rank in logs.ranks]
    names = dict.fromkeys(name for counts in by_rank for name in counts)
    return {name: add_counts([counts.get(name) for counts in by_rank]) for name in names}


def _event_counts(rank: AlignedRank, window: Window) -> dict[str, Count | None]:
    if not rank.log.has(PROCESS.name):
        return {}
    # The process counts nothing for the run before it begins or after it ends.
    life_ns = (rank.begin_ns, rank.end_ns)
    alive = Window(np.clip(window.starts_ns, *life_ns), np.clip(window.ends_ns, *life_ns))
    samples = rank.read(PROCESS.name)
    return {
        event.name: _count_during(samples[samples["event"] == index], alive, event)
        for index, event in enumerate(event_set(rank).events)
    }


def _count_during(samples: np.ndarray, stretches: Window, event: CountedEvent) -> Count | None:
    if len(samples) < 2 or event.reason:
        return None
    time_ns = samples["time_ns"]
    inside_ns = stretches.overlap_ns(time_ns[:-1], time_ns[1:]).astype(float)
    outside_ns = np.diff(time_ns) - inside_ns
    if stretches.length_ns and not inside_ns.any():
        return None
    count, enabled, running = (
        np.diff(samples[column]).astype(float) for column in ("count", "enabled_ns", "running_ns")
    )
    share = _share_inside(count, inside_ns, outside_ns)
    if share @ enabled > 0 and share @ running <= 0:
        return None
    scale = max(1.0, (share @ enabled) / max(share @ running, 1.0))
    scale *= max(1.0, stretches.length_ns / max(inside_ns.sum(), 1.0))
    value = float(share @ count)
    split = float(np.minimum(share, 1 - share) @ np.abs(count))
    split += float(np.abs(count[(inside_ns > 0) & (outside_ns > 0) & (share % 1 == 0)]).sum())
    estimated = scale > 1 + _DOUBTFUL_SHARE or split > _DOUBTFUL_SHARE * value
    return Count(max(value, 0.0) * float(scale), bool(estimated) or event.scaled_by_backend)


def _share_inside(count: Floats, inside_ns: Floats, outside_ns: Floats) -> Floats:
    times = np.column_stack([inside_ns, outside_ns])
    rates, _, matrix_rank, singular = np.linalg.lstsq(times, count, rcond=None)
    # Steps that all hold the same mixture cannot tell the two rates apart.
    if matrix_rank < 2 or singular[1] < 0.05 * singular[0] or rates.max() <= 0:
        rates = np.ones(2)
    expected = times * np.maximum(rates, 1e-9 * rates.max())
    share: Floats = expected[:, 0] / np.maximum(expected.sum(axis=1), np.finfo(float).tiny)
    return share
