"""A run's energy by sampled function: the sensors are fitted once more, with samples as states."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import chain

from pyxphi.analysis.energy.activity import plan_grid
from pyxphi.analysis.energy.attribution import Attribution
from pyxphi.analysis.energy.by_node import (
    NamedEnergy,
    RunEnergy,
    most_states,
    on_one_thread,
    unattributed,
)
from pyxphi.analysis.energy.estimate import Estimate
from pyxphi.analysis.energy.sampled_states import FunctionTree, function_tree, sampled_activity
from pyxphi.analysis.energy.sampling_noise import with_sampling_noise
from pyxphi.analysis.power.nodes import node_series
from pyxphi.analysis.samples.of_run import RunSamples
from pyxphi.analysis.window import RankInWindow, RunInWindow, Window

_MOST_STATES = 64


def attribute_functions(run: RunInWindow, samples: RunSamples, by_region: RunEnergy) -> NamedEnergy:
    """Shares out the same joules of each counted sensor that `by_region` has."""
    tree = function_tree(samples.paths, min(most_states(run), _MOST_STATES))
    of_node = partial(_attribute_node, run.program, tree, set(samples.paths_by_rank))
    estimates = chain.from_iterable(run.logs.map(of_node, run.by_node()))
    sensors = [
        replace(sensor, estimate=estimate and estimate.adding_up_to(sensor.energy_j or 0.0))
        for sensor, estimate in zip(by_region.sensors, estimates, strict=True)
    ]
    return NamedEnergy(*tree.parts(samples.paths), sensors)


def _attribute_node(
    program: Window, tree: FunctionTree, sampled: set[int], all_ranks: list[RankInWindow]
) -> list[Estimate | None]:
    window, all_series = all_ranks[0].window, node_series(all_ranks, program)
    results = [unattributed(series, window) for series in all_series]
    groups = defaultdict(list)
    for number, result in enumerate(results):
        if result.known_ns and result.sensor.counted:
            groups[result.ranks].append(number)
    estimates: list[Estimate | None] = [None] * len(results)
    for rank_numbers, numbers in groups.items():
        ranks = [rank for rank in all_ranks if rank.number in rank_numbers]
        sampling_s = min(all_series[number].updates.sampling_s for number in numbers)
        excerpts, edges_ns = plan_grid(program, tree.states, sampling_s)
        with_samples, count = (
            [it for it in ranks if it.number in sampled],
            max(len(rank_numbers), 1),
        )
        with on_one_thread():
            activity, sequences = sampled_activity(with_samples, count, tree, window, edges_ns)
            for number in numbers:
                attribution = Attribution(all_series[number], activity, excerpts, ranks)
                estimate, _ = attribution.estimated(window, results[number].in_short_pieces)
                is_fitted = results[number].sensor.description.source == "measured"
                estimates[number] = with_sampling_noise(
                    estimate, sequences, tree.branches, is_fitted
                )
    return estimates
