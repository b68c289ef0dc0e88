"""Reads what the ranks that share a sensor, and their device, were doing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyxphi.analysis.energy.arrays import Floats, Ints
from pyxphi.analysis.energy.call_tree import CallTree
from pyxphi.analysis.energy.occupancy import OUTSIDE, Curves, Occupancy, curves_of, occupancy_of
from pyxphi.analysis.energy.sensed_device import SensedDevice
from pyxphi.analysis.energy.tally import Grid, Presence, Routes, Tally
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.profile import NS_PER_S, path_times
from pyxphi.analysis.window import Window
from pyxphi.log.contents import Rows
from pyxphi.log.offload_tables import Activity as DeviceActivity


@dataclass(frozen=True)
class Activity:
    """What the ranks that share a sensor did."""

    fine: Occupancy  # may hold only excerpts of the run
    whole: Occupancy
    ranks: int
    visitors: Floats  # per state, how many of the ranks were ever in it
    load_s: Floats  # per state, its load integrated over the window
    window: Curves | None = None  # 1 inside the window; None for the whole program


@dataclass(frozen=True)
class Sharers:
    """Some ranks, whose events are read once however many sensors they share."""

    ranks: list[AlignedRank]
    count: int  # including any whose log is missing
    tree: CallTree
    window: Window
    grids: list[Grid]
    events_of: Callable[[AlignedRank], Iterable[Rows]]

    @cached_property
    def _presences(self) -> list[Presence]:
        tree = self.tree
        tallies = [Tally(grid, tree.states, tree.paced) for grid in self.grids]
        for rank in self.ranks:
            nodes = tree.node_of_path[rank.number]
            state = np.where(tree.is_pooled, -1, tree.state)
            routes = Routes(state[nodes], tree.pace_column[nodes], tree.usual_ns[nodes])
            for events in self.events_of(rank):
                for tally in tallies:
                    tally.add(events["start_ns"], events["end_ns"], events["path"], routes)
        return [tally.finish(tree.state_parents) for tally in tallies]

    @cached_property
    def _own_s(self) -> Floats:
        """Per rank and state, in the window."""
        own_s = np.zeros((len(self.ranks), self.tree.states))
        for row, rank in zip(own_s, self.ranks, strict=True):
            own_ns = path_times(rank, self.window).self_ns
            row[1:] = self.tree.by_state(rank.number, own_ns / NS_PER_S)[1:]
        return own_s

    @property
    def _load_s(self) -> Floats:
        load_s = self._own_s.sum(axis=0) / self.count
        # Whole nanoseconds, so that a window with no time outside regions has exactly none.
        load_s[OUTSIDE] = round(self.window.length_ns - load_s.sum() * NS_PER_S) / NS_PER_S
        return np.asarray(load_s)

    @cached_property
    def _window_curve(self) -> Curves | None:
        if self.window.region is None:
            return None
        tally = Tally(self.grids[-1], 1)
        keys = np.broadcast_to(np.uint32(0), len(self.window.starts_ns))
        routes = Routes.unpaced(np.zeros(1, np.int64))
        tally.add(self.window.starts_ns, self.window.ends_ns, keys, routes)
        return curves_of(self.grids[-1], tally.finish().mean)

    @cached_property
    def on_the_host(self) -> Activity:
        occupancies = [occupancy_of(presence, self.count) for presence in self._presences]
        visitors = np.count_nonzero(self._own_s, axis=0).astype(np.float64)
        visitors[visitors == 0] = self.count
        return Activity(
            occupancies[0], occupancies[-1], self.count, visitors, self._load_s, self._window_curve
        )

    def on_a_device(self, device: SensedDevice) -> tuple[Activity, Floats] | None:
        """The device's activity, and the state of the tree that each of its states belongs to.

        Its states are the tree's, for the time that it rests; then one for the kernels of each
        state that launched any, and one for its copies. None if the log has no work on it.
        """
        tree = self.tree
        inside_s, busy_s = np.zeros((2, 2 * tree.states))
        for start_ns, end_ns, work in self._work_on(device):
            np.add.at(inside_s, work, self.window.overlap_ns(start_ns, end_ns) / NS_PER_S)
            np.add.at(busy_s, work, (end_ns - start_ns) / NS_PER_S)
        used = np.flatnonzero(busy_s)
        if not len(used):
            return None
        tallies = [Tally(grid, len(used)) for grid in self.grids]
        routes = Routes.unpaced(np.where(busy_s > 0, np.cumsum(busy_s > 0) - 1, -1))
        for start_ns, end_ns, work in self._work_on(device):
            for tally in tallies:
                tally.add(start_ns, end_ns, work.astype(np.uint32), routes)

        owners = used // 2
        occupancies = [
            occupancy_of(self._joined(host, tally.finish(), owners), 1)
            for host, tally in zip(self._presences, tallies, strict=True)
        ]
        load_s = occupancies[-1].total_s
        if self.window.region is not None:
            load_s = self._device_load_in_window(load_s, inside_s[used] / busy_s[used])
        everyone = np.full(len(load_s), float(self.count))
        activity = Activity(
            occupancies[0], occupancies[-1], self.count, everyone, load_s, self._window_curve
        )
        return activity, np.eye(tree.states)[np.append(np.arange(tree.states), owners)]

    def _work_on(self, device: SensedDevice) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Starts, ends, and twice the launching state, plus 1 for a copy."""
        for rank in self.ranks:
            state_of_path = self.tree.state[self.tree.node_of_path[rank.number]]
            for rows in device.intervals(rank):
                work = 2 * state_of_path[rows["path"]] + (rows["activity"] != DeviceActivity.KERNEL)
                yield rows["start_ns"], np.maximum(rows["end_ns"], rows["start_ns"]), work

    def _joined(self, host: Presence, device: Presence, owners: Ints) -> Presence:
        return replace(
            host,
            mean=_busy_or_resting(host.mean / self.count, device.mean, owners),
            instant=_busy_or_resting(host.instant / self.count, device.instant, owners),
            pace=host.pace / self.count,
        )

    def _device_load_in_window(self, whole_s: Floats, busy_inside: Floats) -> Floats:
        resting_s, busy_s = np.split(whole_s, [self.tree.states])
        busy_s = busy_s * busy_inside
        host_inside = np.maximum(self._load_s, 0) / np.maximum(
            self.on_the_host.whole.total_s, 1e-12
        )
        resting_s = np.maximum(resting_s, 0) * np.minimum(host_inside, 1)
        left_s = max(self.window.length_ns / NS_PER_S - busy_s.sum(), 0.0)
        return np.append(resting_s * left_s / max(resting_s.sum(), 1e-12), busy_s)


def _busy_or_resting(host: Floats, busy: Floats, owners: Ints) -> Floats:
    """Work that overlaps shares the device equally. The rest of its time follows the host."""
    busy /= np.maximum(busy.sum(axis=1, keepdims=True), 1)
    host[:, OUTSIDE] = np.maximum(1 - host[:, 1:].sum(axis=1), 0)
    # Within a cell, the busy time is most likely the time that the host spent in the offload.
    for column, owner in enumerate(owners):
        if owner != OUTSIDE:
            host[:, owner] = np.maximum(host[:, owner] - busy[:, column], 0)
    resting = 1 - busy.sum(axis=1, keepdims=True)
    host *= resting / np.maximum(host.sum(axis=1, keepdims=True), 1e-12)
    return np.hstack([host, busy])
