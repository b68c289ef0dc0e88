"""A run's energy: each node's sensors are attributed by themselves, and the results are listed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain

import numpy as np
from threadpoolctl import ThreadpoolController

from pyxphi.analysis.arrays import NS_PER_S, Floats
from pyxphi.analysis.energy.activity import Sharers, plan_grid
from pyxphi.analysis.energy.attribution import Attribution
from pyxphi.analysis.energy.call_tree import FEWEST_STATES, CallTree, call_tree
from pyxphi.analysis.energy.estimate import Estimate
from pyxphi.analysis.energy.response import FoundResponse
from pyxphi.analysis.energy.sample_means import Means, SampleMeans
from pyxphi.analysis.energy.sensed_device import SensedDevice
from pyxphi.analysis.logs import Work
from pyxphi.analysis.power.curve import EnergyCurve
from pyxphi.analysis.power.gaps import Gap, largest_gaps
from pyxphi.analysis.power.nodes import node_series, series_by_node
from pyxphi.analysis.power.series import PowerSeries, Sensor
from pyxphi.analysis.window import RankInWindow, RunInWindow, Window

MOST_STATES = 512
_SHORTEST_STATE_S = 0.0025  # a quarter of the usual time between two readings
_COVARIANCE_ENTRIES = 4_000_000  # states² × sensors
_LONG_PIECE = 50  # in readings: the ends of such a piece of the window hardly matter

_thread_pools = cache(ThreadpoolController)  # finding them takes longer than a small fit


@dataclass(frozen=True)
class SensorEnergy:
    """All that is kept of one sensor, once its readings have been let go."""

    sensor: Sensor
    readings: int
    resolution_s: float
    known_ns: int  # of the window
    gaps: list[Gap]
    in_short_pieces: bool  # the window's pieces are too short to integrate over
    estimate: Estimate | None = None  # None without readings in the window
    response: FoundResponse | None = None
    means: dict[int, Means] = field(default_factory=dict)  # by rank

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.sensor.ranks

    @property
    def energy_j(self) -> float | None:
        return float(self.estimate.energy_j.sum()) if self.estimate else None

    @property
    def mean_w(self) -> float | None:
        return None if self.energy_j is None else NS_PER_S * self.energy_j / self.known_ns


@dataclass(frozen=True)
class NamedEnergy:
    """Every sensor's joules by state, and the fraction of each state that belongs to each name.

    `within` and `own` have a row for each of `names`, and a last for the time outside them.
    """

    names: list[str]
    within: Floats
    own: Floats
    sensors: list[SensorEnergy]


@dataclass(frozen=True)
class RunEnergy(NamedEnergy):
    """The names are those of regions."""

    tree: CallTree


def most_states(run: RunInWindow) -> int:
    """Returns how many states the memory for all sensors' covariances allows."""
    sensors = sum(len(rank.log.tables("power/")) for rank in run.ranks)
    return int(np.clip(np.sqrt(_COVARIANCE_ENTRIES / max(sensors, 1)), FEWEST_STATES, MOST_STATES))


def on_one_thread() -> AbstractContextManager[object]:
    """The matrices are small, and threads that wait for each other would double the time."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


def attribute_run(run: RunInWindow, meanwhile: Work = None) -> RunEnergy:
    """Fits every node's sensors. `meanwhile` is as for `Map`."""
    tree = call_tree(run, most_states(run), _SHORTEST_STATE_S)
    of_node = partial(attribute_node, run.program, tree)
    nodes = run.logs.map(of_node, run.by_node(), meanwhile=meanwhile)
    return RunEnergy(*tree.parts(), [sensor for node in nodes for sensor in node], tree)


def fitted_curves(
    run: RunInWindow, attribution: RunEnergy
) -> Iterator[tuple[PowerSeries, EnergyCurve]]:
    """Reads each sensor anew, and yields it with its energy curve, moved by the fitted lag."""
    all_series = chain.from_iterable(series_by_node(run.logs))
    for series, result in zip(all_series, attribution.sensors, strict=True):
        yield series, series.curve(result.response.lag_s if result.response else 0.0)


def attribute_node(
    program: Window, tree: CallTree, ranks: list[RankInWindow]
) -> list[SensorEnergy]:
    """Fits one node's sensors. Nothing in the result depends on another node's readings."""
    with on_one_thread():
        return _attribute(program, tree, ranks, node_series(ranks, program))


def _attribute(
    program: Window, tree: CallTree, all_ranks: list[RankInWindow], all_series: list[PowerSeries]
) -> list[SensorEnergy]:
    window = all_ranks[0].window
    results = [unattributed(series, window) for series in all_series]
    accelerators = [each.sensor for each in all_series if each.sensor.description.scope != "host"]
    groups = defaultdict(list)
    for number, result in enumerate(results):
        if result.known_ns:
            groups[result.ranks].append(number)

    for rank_numbers, numbers in groups.items():
        group = [all_series[number] for number in numbers]
        ranks = [rank for rank in all_ranks if rank.number in rank_numbers]
        devices = [
            SensedDevice(each.sensor, accelerators) if each.sensor in accelerators else None
            for each in group
        ]
        sampling_s = min(each.updates.sampling_s for each in group)
        excerpts, edges_ns = plan_grid(program, tree.states, sampling_s)
        means = SampleMeans(group, devices, window)
        count = max(len(rank_numbers), 1)
        sharers = Sharers(ranks, count, tree, window, edges_ns, means.events_of)
        for index, (number, device) in enumerate(zip(numbers, devices, strict=True)):
            activity = (device and sharers.on_a_device(device)) or sharers.on_the_host
            attribution = Attribution(group[index], activity, excerpts, ranks)
            estimate, response = attribution.estimated(window, results[number].in_short_pieces)
            own = {rank: each[index] for rank, each in means.by_rank.items()}
            results[number] = replace(
                results[number], estimate=estimate, response=response, means=own
            )

    joules = {each.sensor.description.name: each.energy_j or 0.0 for each in results}
    return [_adding_up_to_its_terms(each, joules, window) for each in results]


def _adding_up_to_its_terms(
    rest: SensorEnergy, joules: dict[str, float], window: Window
) -> SensorEnergy:
    """Makes the rest of a meter, and the accelerators in it, add up to the meter."""
    is_whole = rest.known_ns == window.length_ns and not rest.in_short_pieces
    if not (rest.sensor.terms and rest.estimate and is_whole):
        return rest
    total_j = sum(sign * joules[name] for sign, name in rest.sensor.terms)
    return replace(rest, estimate=rest.estimate.adding_up_to(total_j))


def unattributed(series: PowerSeries, window: Window) -> SensorEnergy:
    sensor, known = series.sensor, series.known
    pieces = len(window.starts_ns) if window.region else 1
    is_short = window.length_ns / NS_PER_S / pieces < _LONG_PIECE * series.resolution_s
    return SensorEnergy(
        sensor,
        series.readings,
        series.resolution_s,
        int(window.overlap_ns(known.starts_ns, known.ends_ns).sum()),
        largest_gaps(series.gaps, window, sensor.description.name, sensor.node),
        pieces > 2 and is_short and sensor.description.source == "measured",
    )
