"""The sampled call paths as states of the energy fit, and their loads between the samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Bools, Floats, Ints
from pyxphi.analysis.energy.activity import (
    Activity,
    host_loads,
    load_curves,
    longest_states,
    new_tallies,
)
from pyxphi.analysis.energy.occupancy import OUTSIDE, curves_of
from pyxphi.analysis.energy.sampling_noise import Sequences
from pyxphi.analysis.samples.of_run import inclusive, prefixes, total_weights
from pyxphi.analysis.samples.stacks import (
    CallPath,
    Stack,
    Stacks,
    ThreadSamples,
    is_in_mpi,
    path_of,
)
from pyxphi.analysis.window import RankInWindow, Window
from pyxphi.log.tables.samples import GROUP

ALL_MPI_CALLS = "(all MPI calls)"  # counts as a caller of each of them
OFF_CPU = "(on no CPU)"

_SMALLEST_STATE, _SMALLEST_FUNCTION = 0.003, 0.001  # of all samples
_MOST_FUNCTIONS = 200
# A change of state is as likely at any moment between two samples. Half a step at each of these
# two fractions of the gap has the same mean and variance.
_HALF_STEPS = (0.5 - 12**-0.5, 0.5 + 12**-0.5)


@dataclass(frozen=True)
class FunctionTree:
    """State 0 is the time in which a rank runs on no CPU. `paths` are the states after it.

    A sample belongs to the longest of them that its own call path begins with.
    """

    paths: list[CallPath]

    @property
    def states(self) -> int:
        return 1 + len(self.paths)

    @cached_property
    def _numbers(self) -> dict[CallPath, int]:
        return {path: number for number, path in enumerate(self.paths, start=1)}

    def state_of(self, path: CallPath) -> int:
        return next(self._numbers[each] for each in prefixes(path) if each in self._numbers)

    def state_of_stack(self, stack: Stack) -> int:
        return self.state_of(path_of(stack))

    @cached_property
    def branches(self) -> tuple[Bools, Bools]:
        """Each branch's states, and those of the smallest branch around it, a row for each.

        A state by itself is a branch, and so is a call path with all that it called.
        """
        under: dict[CallPath, set[int]] = {}
        for path, state in self._numbers.items():
            for prefix in prefixes(path):
                under.setdefault(prefix, set()).add(state)
        under[()].add(OUTSIDE)
        sets = {*map(frozenset, under.values()), *(frozenset([it]) for it in range(1, self.states))}
        ordered = sorted(sets, key=lambda each: (len(each), sorted(each)))
        outer = [next(other for other in ordered if each < other) for each in ordered[:-1]]
        inner, around = (
            np.array([[state in each for state in range(self.states)] for each in chosen])
            for chosen in (ordered[:-1], outer)
        )
        return inner, around

    def parts(self, weights: Counter[CallPath]) -> tuple[list[str], Floats, Floats]:
        """The hottest functions' names, and the fraction of each state within each, and its own.

        Both matrices have one more row, the last, for the time on no CPU.
        """
        totals, least = total_weights(weights), _SMALLEST_FUNCTION * weights.total()
        names = [name for name, weight in totals.items() if weight >= least][:_MOST_FUNCTIONS]
        names += [ALL_MPI_CALLS] * any(map(is_in_mpi, weights))
        rows = {name: row for row, name in enumerate(names)}
        within, own = np.zeros((2, len(rows) + 1, self.states))
        whole = np.zeros(self.states)
        within[-1, OUTSIDE] = own[-1, OUTSIDE] = whole[OUTSIDE] = 1
        for path, weight in weights.items():
            state = self.state_of(path)
            whole[state] += weight
            on_path = [*(place.function for place in path), *[ALL_MPI_CALLS] * is_in_mpi(path)]
            within[[rows[name] for name in on_path if name in rows], state] += weight
            if path[-1].function in rows:
                own[rows[path[-1].function], state] += weight
        return names, within / whole.clip(1), own / whole.clip(1)


def function_tree(weights: Counter[CallPath], most_states: int) -> FunctionTree:
    """Chooses the states: each call path that has enough samples, with those that it called."""
    totals, least = inclusive(weights), _SMALLEST_STATE * weights.total()
    while True:
        owners = {next(it for it in prefixes(path) if totals[it] >= least) for path in weights}
        if len(owners) + 2 <= most_states:
            return FunctionTree(sorted(owners | {()}))
        least *= 1.25


def sampled_activity(
    ranks: Sequence[RankInWindow], count: int, tree: FunctionTree, window: Window, edges_ns: Ints
) -> tuple[Activity, Sequences]:
    """Returns the loads of `count` ranks, of which `ranks` were sampled, and the samples' order."""
    tallies, sequences = new_tallies(edges_ns, window, tree.states, 0), Sequences()
    routes = np.array([[state, OUTSIDE, -1] for state in range(tree.states)])
    own_s, visits = np.zeros((len(ranks), tree.states)), np.zeros(tree.states)
    for rank, of_rank_s in zip(ranks, own_s, strict=True):
        # A timer's weight is the CPU time since the last sample, and perf's that around it.
        weighs_gaps = rank.log.attrs(GROUP).get("driven_by") == "CPU timer"
        for samples in Stacks(rank).by_thread(tree.state_of_stack):
            for tally in tallies:
                tally.add(*_halves(samples, weighs_gaps), routes)
            sequences.add(samples, window)
            of_rank_s += np.bincount(samples.label, samples.weight / NS_PER_S, tree.states)
            visits += np.bincount(
                samples.label, np.diff(samples.label, prepend=0) != 0, tree.states
            )
    grids, main = [tally.finish() for tally in tallies], longest_states(own_s.sum(axis=0))
    in_ranks = np.count_nonzero(own_s, axis=0).astype(np.float64)
    activity = Activity(
        *load_curves(grids, [host_loads(each.mean / 2, count) for each in grids]),
        instant=host_loads(grids[0].instant / 2, count),
        main_states=main,
        calls=[curves_of(edges_ns[[0, -1]], np.zeros((1, 2 * len(main))))] * 2,
        call_s=own_s.sum(axis=0)[main] / visits[main],
        ranks=count,
        ranks_in_state=np.where(in_ranks > 0, in_ranks, count),
        tree_states=np.arange(tree.states),
        is_leaf=np.zeros(len(main), bool),
        load_noise=sequences.load_noise(
            tree.states, count, (edges_ns[-1] - edges_ns[0]) / NS_PER_S
        ),
    )
    return activity, sequences


def _halves(samples: ThreadSamples, weighs_gaps: bool) -> tuple[Ints, Ints, np.ndarray]:
    """Returns two intervals around each sample, in each of which its state has half a thread."""
    before_ns = samples.weight
    after_ns = np.append(before_ns[1:], before_ns[-1]) if weighs_gaps else before_ns
    starts_ns = [samples.time_ns - (part * before_ns).astype(np.int64) for part in _HALF_STEPS]
    ends_ns = [samples.time_ns + (part * after_ns).astype(np.int64) for part in _HALF_STEPS]
    return (
        np.concatenate(starts_ns),
        np.concatenate(ends_ns),
        np.tile(samples.label, 2).astype(np.uint32),
    )
