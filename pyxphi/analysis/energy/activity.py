"""What the ranks that share a sensor, and their device, were doing.

The *load* of a state is the number of threads in it per rank. The loads add up to 1 while the
program runs, so that of OUTSIDE is negative while more threads are in regions than there are ranks.
A state's *share* is its part of the occupants, and is never negative.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Bools, Floats, Ints
from pyxphi.analysis.energy.call_tree import CallTree
from pyxphi.analysis.energy.occupancy import OUTSIDE, Curves, Tally, Threads, curves_of
from pyxphi.analysis.energy.sensed_device import SensedDevice
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.power.excerpts import Excerpts
from pyxphi.analysis.spans import Spans, merged
from pyxphi.analysis.window import RankInWindow, Window
from pyxphi.log.contents import Rows
from pyxphi.log.tables.offload import Activity as DeviceActivity

MAIN_STATES = 6  # the longest, which get terms for drift and for the shape of their calls
COSINES = 8
_MOST_ENTRIES = 6_000_000  # cells × columns
_CELLS_PER_READING, _CELLS_PER_BIN = 16, 4


class LoadNoise(NamedTuple):
    """The error of loads that come from samples, which is white over times above their gap."""

    intensity_s: Floats  # the states' covariance of its mean over a time, times that time
    gap_s: float


@dataclass(frozen=True)
class Activity:
    loads: Curves  # a column per state, then the time before the program and the time after it
    window_loads: Curves  # the same, but 0 outside the window
    window_shares: Curves
    instant: Floats  # the loads at a sample of moments
    main_states: Ints
    calls: list[Curves]  # per rank and second, in the columns of `Threads.calls`
    call_s: Floats  # per main state, its self time per call
    ranks: int
    ranks_in_state: Floats  # per state, how many of the ranks were ever in it
    tree_states: Ints  # per state, the state of the call tree to which its joules go
    is_leaf: Bools  # per main state: its calls are all its self time
    load_noise: LoadNoise | None = None  # None for exact calls, which alone have ends to fit

    @property
    def states(self) -> int:
        return len(self.ranks_in_state)

    @property
    def follows_device(self) -> bool:
        return self.states > int(self.tree_states.max()) + 1

    @property
    def span_s(self) -> tuple[float, float]:
        """The program's start and end."""
        return float(self.loads.edges_s[1]), float(self.loads.edges_s[-2])

    def cosines(self, time_s: Floats) -> Floats:
        """The Karhunen-Loève basis of a random walk over the program, a column per frequency."""
        first = np.cos(np.interp(time_s, self.span_s, [0, np.pi]))
        cosines = np.polynomial.chebyshev.chebvander(first, COSINES)[:, 1:]
        return np.ascontiguousarray(cosines / np.arange(1, COSINES + 1))

    def call_shapes(self, loads: Floats, interiors: Floats) -> tuple[Floats, Floats]:
        """Per main state, the columns for a fixed energy per call and for a slope within calls."""
        per_call = interiors[:, ::2] * self.call_s - loads.take(self.main_states, 1)
        return per_call * self.is_leaf, interiors[:, 1::2] * self.is_leaf

    def drifts(self, loads: Floats, cosines: Floats) -> Floats:
        """A column for each main state and cosine, with their product."""
        products = np.einsum("rs,rc->rsc", loads.take(self.main_states, 1), cosines)
        return np.reshape(products, (len(loads), len(self.main_states) * COSINES))


def plan_grid(program: Window, states: int, sampling_s: float) -> tuple[Excerpts, Ints]:
    """The parts of the run that fit in memory in full, and the edges of the grid's cells."""
    begin_s, end_s = program.starts_ns[0] / NS_PER_S, (program.ends_ns[-1] + 1) / NS_PER_S
    cells = _MOST_ENTRIES // (states + 4 * MAIN_STATES)
    cell_s = sampling_s / _CELLS_PER_READING
    full_s = end_s - begin_s if end_s - begin_s < cells * cell_s else 0.6 * cells * cell_s
    excerpts = Excerpts(begin_s, end_s, full_s, int(0.4 * cells / _CELLS_PER_BIN))
    return excerpts, excerpts.cell_edges_ns(cell_s, _CELLS_PER_BIN)


@dataclass(frozen=True)
class Sharers:
    """Some ranks, whose events are read once however many sensors they share."""

    ranks: list[RankInWindow]
    count: int  # including any whose log is missing
    tree: CallTree
    window: Window
    edges_ns: Ints
    events_of: Callable[[AlignedRank], Iterable[Rows]]

    @cached_property
    def on_the_host(self) -> Activity:
        own_s, calls = self._own_s_and_calls
        ranks_in_state = np.count_nonzero(own_s, axis=0).astype(np.float64)
        ranks_in_state[ranks_in_state == 0] = self.count
        loads = [host_loads(each.mean, self.count) for each in self._threads]
        main = longest_states(own_s.sum(axis=0))
        return self._activity(
            loads,
            host_loads(self._threads[0].instant, self.count),
            (
                main,
                self._threads[0].curves_of_calls(self.count),
                own_s.sum(axis=0)[main] / calls[main],
            ),
            ranks_in_state,
            np.arange(self.tree.states),
        )

    def on_a_device(self, device: SensedDevice) -> Activity | None:
        """The device's activity; None if the log has no work on it.

        Its states are the tree's, for the time that it rests; then one for the kernels of each
        state that launched any, and one for its copies.
        """
        states = self.tree.states
        busy_s, calls = np.zeros((2, 2 * states))
        for start_ns, end_ns, work in self._work_on(device):
            busy_s += np.bincount(work, (end_ns - start_ns) / NS_PER_S, 2 * states)
            calls += np.bincount(work, minlength=2 * states)
        used = np.flatnonzero(busy_s)
        if not len(used):
            return None
        main = longest_states(busy_s[used])
        routes = np.tile([-1, OUTSIDE, -1], (2 * states, 1))
        routes[used, 0], routes[used[main], 2] = 1 + np.arange(len(used)), np.arange(len(main))
        tallies = new_tallies(self.edges_ns, self.window, 1 + len(used), len(main))
        for start_ns, end_ns, work in self._work_on(device):
            for tally in tallies:
                tally.add(start_ns, end_ns, work.astype(np.uint32), routes)

        busy, owners = [tally.finish() for tally in tallies], used // 2
        overlaps = busy[0].instant.sum(axis=1).max() > 1
        any_work = self._any_work_on(device) if overlaps else busy
        loads = [
            _busy_or_resting(host_loads(host.mean, self.count), work.mean, either.mean, owners)
            for host, work, either in zip(self._threads, busy, any_work, strict=True)
        ]
        host_instant = host_loads(self._threads[0].instant, self.count)
        return self._activity(
            loads,
            _busy_or_resting(host_instant, busy[0].instant, any_work[0].instant, owners),
            (states + main, busy[0].curves_of_calls(1), busy_s[used[main]] / calls[used[main]]),
            np.full(states + len(used), float(self.count)),
            np.append(np.arange(states), owners),
        )

    def _activity(
        self,
        loads: list[Floats],
        instant: Floats,
        main: tuple[Ints, list[Curves], Floats],
        ranks_in_state: Floats,
        tree_states: Ints,
    ) -> Activity:
        is_leaf = ~np.isin(main[0], self.tree.state[self.tree.paths.parent[~self.tree.is_pooled]])
        in_time = *load_curves(self._threads, loads), instant
        return Activity(*in_time, *main, self.count, ranks_in_state, tree_states, is_leaf)

    @cached_property
    def _own_s_and_calls(self) -> tuple[Floats, Floats]:
        """The program's self time per rank and state, and its calls per state."""
        own_s, calls = np.zeros((len(self.ranks), self.tree.states)), np.zeros(self.tree.states)
        for row, rank in zip(own_s, self.ranks, strict=True):
            times = rank.program_times
            row[1:] = self.tree.by_state(rank.number, times.self_ns / NS_PER_S)[1:]
            is_pooled = self.tree.is_pooled[self.tree.node_of_path[rank.number]]
            calls += self.tree.by_state(rank.number, times.calls * ~is_pooled)
        return own_s, calls.clip(1)

    @cached_property
    def _threads(self) -> list[Threads]:
        tree, main = self.tree, longest_states(self._own_s_and_calls[0].sum(axis=0))
        main_numbers = np.full(tree.states, -1)
        main_numbers[main] = np.arange(len(main))
        states = np.where(tree.is_pooled, -1, tree.state)
        routes = np.column_stack([states, tree.state[tree.paths.parent], main_numbers[tree.state]])
        tallies = new_tallies(self.edges_ns, self.window, tree.states, len(main))
        for rank in self.ranks:
            own_routes = routes[tree.node_of_path[rank.number]]
            for events in self.events_of(rank):
                for tally in tallies:
                    tally.add(events["start_ns"], events["end_ns"], events["path"], own_routes)
        return [tally.finish() for tally in tallies]

    def _any_work_on(self, device: SensedDevice) -> list[Threads]:
        """When the device was busy at all, which the means of overlapping work do not tell."""
        busy = merged(Spans.covering(*times_ns) for *times_ns, _ in self._work_on(device))
        keys, tallies = (
            np.zeros(len(busy.starts_ns), np.uint32),
            new_tallies(self.edges_ns, self.window, 2, 0),
        )
        for tally in tallies:
            tally.add(busy.starts_ns, busy.ends_ns, keys, np.array([[1, OUTSIDE, -1]]))
        return [tally.finish() for tally in tallies]

    def _work_on(self, device: SensedDevice) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Yields a device's work: starts, ends, and twice the launching state plus 1 for a copy."""
        for rank in self.ranks:
            state_of_path = self.tree.state[self.tree.node_of_path[rank.number]]
            for rows in device.intervals(rank):
                work = 2 * state_of_path[rows["path"]] + (rows["activity"] != DeviceActivity.KERNEL)
                yield rows["start_ns"], np.maximum(rows["end_ns"], rows["start_ns"]), work


def new_tallies(edges_ns: Ints, window: Window, states: int, main_states: int) -> list[Tally]:
    """Returns a tally for the whole program, and then one for the window if that differs."""
    whole = Tally(edges_ns, states, main_states)
    if window.region is None and len(window.starts_ns) == 1:
        return [whole]
    # The window only shares out joules, for which a coarser grid will do.
    coarse_edges_ns = np.append(edges_ns[:-1:_CELLS_PER_BIN], edges_ns[-1])
    return [whole, Tally(coarse_edges_ns, states, 0, window)]


def host_loads(threads: Floats, ranks: int) -> Floats:
    loads = threads / ranks
    loads[:, OUTSIDE] = 1 - loads @ np.ones(loads.shape[1])
    return loads


def load_curves(grids: list[Threads], loads: list[Floats]) -> tuple[Curves, Curves, Curves]:
    """Turns the loads in the cells of `new_tallies` into the first three fields of `Activity`."""
    whole, inside = grids[0], grids[-1]
    curves = curves_of(whole.edges_ns, loads[0] * whole.cell_s, with_margins=True)
    window_loads = window_shares = curves
    if inside is not whole:
        window_loads = window_shares = curves_of(inside.edges_ns, loads[-1] * inside.cell_s)
    if (outside := loads[-1][:, [OUTSIDE]]).min() < -1e-6:
        shares = loads[-1].clip(0) / (1 - outside.clip(None, 0))
        window_shares = curves_of(inside.edges_ns, shares * inside.cell_s)
    return curves, window_loads, window_shares


def longest_states(own_s: Floats) -> Ints:
    states = np.argsort(-own_s, kind="stable")[:MAIN_STATES]
    return np.asarray(states[own_s[states] > 0.01 * own_s.sum()])


def _busy_or_resting(host: Floats, work: Floats, any_work: Floats, owners: Ints) -> Floats:
    """Returns a device's loads: a column for each state of rest, and then for each kind of work.

    Work that overlaps shares the device equally. The rest of its time follows the host.
    """
    resting = np.maximum(1 - any_work.sum(axis=1, keepdims=True), 0)
    busy = work[:, 1:] * (1 - resting) / np.maximum(work.sum(axis=1, keepdims=True), 1e-12)
    # Within a cell, the busy time is most likely the time that the host spent in the offload.
    for column, owner in enumerate(owners):
        if owner != OUTSIDE:
            host[:, owner] -= busy[:, column]
    host = host.clip(0)
    return np.hstack([host * resting / np.maximum(host.sum(axis=1, keepdims=True), 1e-12), busy])
