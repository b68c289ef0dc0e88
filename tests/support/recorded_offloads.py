"""Reads back the offloads of a run that a test has recorded."""

import numpy as np

from pyxphi.analysis.device_work import device_intervals
from pyxphi.analysis.logs import open_run
from tests.support.results import analysed


def offloads_of(folder, region=None):
    return analysed("offloads", folder, region)["by_name"]


def rank_of(folder):
    return open_run(folder).ranks[0]


def intervals_of(folder):
    rows = np.concatenate(list(device_intervals(rank_of(folder))))
    return rows[np.argsort(rows["start_ns"], kind="stable")]


def event_of(folder, name):
    rank = rank_of(folder)
    events = np.concatenate(list(rank.events()))
    [event] = events[rank.log.paths.named(name)[events["path"]]]
    return event


def why_not(figures, name):
    """The reason and the remedy for a figure that must be null."""
    assert figures[name] is None
    return "; ".join(figures["unavailable"][name].values())
