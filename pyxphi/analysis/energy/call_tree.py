"""The calling tree of all ranks together, and the states that its paths are fitted as."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Bools, Floats, Ints
from pyxphi.analysis.window import RunInWindow
from pyxphi.log.contents import CallPaths

FEWEST_STATES = 48


@dataclass(frozen=True)
class CallTree:
    """Arrays by node. Node 0 is the time outside all regions; parents come before children.

    The nodes with the most time are states of their own. Any others are *pooled*: they count as
    their nearest ancestor that is one.
    """

    paths: CallPaths
    state: Ints
    is_pooled: Bools
    node_of_path: dict[int, Ints]  # by rank
    is_in_window: Bools
    own_s: Floats  # in the window, summed over ranks

    @property
    def states(self) -> int:
        return int(self.state.max()) + 1

    @cached_property
    def fractions(self) -> Floats:
        """Each node's part of its state's time."""
        state_s = np.bincount(self.state, self.own_s)[self.state]
        return np.asarray(
            np.divide(self.own_s, state_s, out=1.0 * ~self.is_pooled, where=state_s > 0)
        )

    def parts_of(self, nodes: Bools) -> Floats:
        """The fraction of each state that is the self time of `nodes`."""
        return np.minimum(np.bincount(self.state, self.fractions * nodes), 1.0)

    def by_state(self, rank: int, by_path: Floats | Ints) -> Floats:
        return np.asarray(np.bincount(self.state[self.node_of_path[rank]], by_path, self.states))

    def parts(self) -> tuple[list[str], Floats, Floats]:
        """The regions' names, and the fraction of each state that is within each, and its own.

        Both matrices have one more row, the last, for the time outside all regions.
        """
        in_window = self.paths.around(self.is_in_window)
        names = list(
            dict.fromkeys(self.paths.name[node] for node in np.flatnonzero(in_window) if node)
        )
        row_of = {name: row for row, name in enumerate(names)}
        fraction = self.fractions

        within, own = np.zeros((2, len(names) + 1, self.states))
        within[-1, 0] = own[-1, 0] = fraction[0]
        rows_above: dict[int, frozenset[int]] = {0: frozenset()}
        for node in (np.flatnonzero(in_window[1:]) + 1).tolist():
            row = row_of[self.paths.name[node]]
            rows_above[node] = rows_above[self.paths.parent[node]] | {row}
            within[list(rows_above[node]), self.state[node]] += fraction[node]
            own[row, self.state[node]] += fraction[node]
        return names, np.minimum(within, 1), np.minimum(own, 1)


def call_tree(run: RunInWindow, most_states: int, least_s: float) -> CallTree:
    """Chooses the states. Beyond `FEWEST_STATES`, a node needs `least_s` in the whole run."""
    paths, node_of_path = run.paths, run.merged_path_of
    total_s, inside_calls, own_s = np.zeros((3, len(paths)))
    for rank in run.ranks:
        nodes, inside = node_of_path[rank.number], rank.times
        np.add.at(total_s, nodes, rank.program_times.total_ns / NS_PER_S)
        np.add.at(inside_calls, nodes, inside.calls)
        np.add.at(own_s, nodes, inside.self_ns / NS_PER_S)
    own_s[0] = sum(run.outside_s)

    worthwhile = max(1 + int(np.sum(total_s >= least_s)), FEWEST_STATES)
    is_pooled = _pool(paths, total_s, min(worthwhile, most_states))
    state = np.cumsum(~is_pooled) - 1
    for node in np.flatnonzero(is_pooled):
        state[node] = state[paths.parent[node]]
    return CallTree(paths, state, is_pooled, node_of_path, inside_calls + own_s > 0, own_s)


def _pool(paths: CallPaths, total_s: Floats, most_states: int) -> Bools:
    """Pools the shortest nodes, and never a parent without its children."""
    weight, parents = total_s.copy(), paths.parent
    for node in range(len(weight) - 1, 0, -1):
        weight[parents[node]] = max(weight[parents[node]], weight[node])
    is_pooled = np.ones(len(weight), dtype=bool)
    # Names break ties, since the nodes' order follows that of the ranks.
    ranked = sorted(
        zip((-weight).round(9), paths.depth, paths.name, range(len(paths)), strict=True)
    )
    is_pooled[[node for *_, node in ranked[:most_states]]] = False
    return is_pooled
