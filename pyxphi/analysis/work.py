"""The work that a rank's regions declared, and the time over which their rates are taken."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.coverage import Coverage
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import RankInWindow
from pyxphi.log.tables.regions import EVENTS, WORK


class Declared(NamedTuple):
    """One kind of declared work in the window, as arrays by path. It includes the children's."""

    amount: Floats
    calls: Floats  # that declared it


class PathWork(NamedTuple):
    flops: Declared
    bytes: Declared
    calls: Floats  # that declared either
    time_ns: Floats  # of those calls


def declared_work(rank: RankInWindow) -> PathWork:
    """Sums what the calls declared. One that the window cuts counts in proportion."""
    window, size = rank.window, len(rank.log.paths)
    sums = np.zeros((6, size))
    for rows in rank.batches(WORK.name):
        length_ns = rows["end_ns"] - rows["start_ns"]
        inside_ns = window.overlap_ns(rows["start_ns"], rows["end_ns"])
        share = inside_ns / np.maximum(length_ns, 1)
        share[length_ns == 0] = window.contains(rows["end_ns"][length_ns == 0])
        if not (is_kept := (share > 0) & (rows["path"] < size)).all():
            rows, share, inside_ns = rows[is_kept], share[is_kept], inside_ns[is_kept]
        columns = []
        for name in ("flops", "bytes"):
            is_declared = np.isfinite(rows[name])
            columns += [np.where(is_declared, rows[name], 0) * share, is_declared]
        for total, column in zip(sums, (*columns, None, inside_ns), strict=True):
            total += np.bincount(rows["path"], column, size)
    return PathWork(Declared(*sums[:2]), Declared(*sums[2:4]), *sums[4:])


def elapsed_ns(rank: RankInWindow) -> dict[str, int]:
    """Returns the time in each region. What several threads spend there at once counts once."""
    paths, total_ns = rank.log.paths, rank.times.total_ns
    elapsed: dict[str, int] = defaultdict(int)
    if len(rank.log.threads) <= 1:
        for path in np.flatnonzero((total_ns > 0) & ~paths.recursive):
            elapsed[paths.name[path]] += int(total_ns[path])
        return elapsed
    names, name_of_path = np.unique(paths.name, return_inverse=True)
    coverage = Coverage(rank.log.length(EVENTS.name))
    for events in rank.events():
        name_of_event = name_of_path[events["path"]]
        order = np.argsort(name_of_event, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(name_of_event[order])) + 1):
            covered = Spans.covering(events["start_ns"][rows], events["end_ns"][rows])
            coverage.add(name_of_event[rows[0]], covered)
    for number, name in enumerate(names.tolist()):
        elapsed[name] = coverage.length_ns([number], rank.window)
    return elapsed
