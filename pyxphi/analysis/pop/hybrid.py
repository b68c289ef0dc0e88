"""The three families of POP metrics for MPI with threads. docs/pop.md has the formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Floats
from pyxphi.analysis.figure import Figure, Unavailable, Value, ratio
from pyxphi.analysis.pop.thread_time import ThreadTime

_NOTHING_USEFUL = Unavailable("no rank did anything but MPI", "choose a wider --region")
_NO_BOUNDS = Unavailable("the trace does not say when its parallel regions began and ended")


@dataclass(frozen=True)
class Multiplicative:
    parallel_efficiency: Figure
    load_balance: Figure
    communication_efficiency: Figure
    mpi_parallel_efficiency: Figure
    mpi_load_balance: Figure
    mpi_communication_efficiency: Figure
    openmp_parallel_efficiency: Figure
    openmp_load_balance: Figure
    openmp_communication_efficiency: Figure
    openmp_region_efficiency: Figure
    serial_region_efficiency: Figure


@dataclass(frozen=True)
class Additive:
    parallel_efficiency: Figure
    process_efficiency: Figure
    load_balance: Figure
    communication_efficiency: Figure
    serialisation_efficiency: Figure
    transfer_efficiency: Figure
    thread_efficiency: Figure
    serial_region_efficiency: Figure
    openmp_region_efficiency: Figure


@dataclass(frozen=True)
class Talp:
    parallel_efficiency: Figure
    mpi_parallel_efficiency: Figure
    openmp_parallel_efficiency: Figure
    openmp_serialisation_efficiency: Figure
    openmp_load_balance: Figure
    openmp_scheduling_efficiency: Figure


@dataclass(frozen=True)
class Hybrid:
    threads: int
    useful_total_s: float
    multiplicative: Multiplicative
    additive: Additive | Unavailable
    talp: Talp | Unavailable


def efficiency(above: Figure | float, below: Figure | float) -> Figure:
    return ratio(above, below, _NOTHING_USEFUL)


def hybrid_of(
    outside_mpi_ns: Floats,
    teams: Sequence[ThreadTime],
    runtime_ns: float,
    ideal_ns: Figure,
    offload_ns: float,
) -> Hybrid | Unavailable | None:
    """Returns the metrics, or None where no rank has threads. The arguments are by rank."""
    if all(team.threads == 1 for team in teams):
        return None
    for number, team in enumerate(teams):
        if team.fault:
            return Unavailable(
                f"on rank {number}, {team.fault}", "see parallel_region in docs/pop.md"
            )
    times = _Times(outside_mpi_ns, teams, runtime_ns)
    has_bounds = all(team.has_region_bounds for team in teams)
    return Hybrid(
        int(times.threads.sum()),
        times.useful / NS_PER_S,
        times.multiplicative(has_bounds),
        times.additive(ideal_ns) if has_bounds else _NO_BOUNDS,
        times.talp(offload_ns) if has_bounds else _NO_BOUNDS,
    )


class _Times:
    """The hybrid metrics' terms, in ns by rank. Means over ranks are weighted by their threads."""

    def __init__(self, outside_mpi: Floats, teams: Sequence[ThreadTime], runtime: float) -> None:
        self._teams, self._runtime, self._outside_mpi = teams, runtime, outside_mpi
        self.threads = np.array([team.threads for team in teams])
        self._parallel = np.array([team.elapsed_ns for team in teams])
        mpi_inside = np.array([team.mpi_inside_ns for team in teams])
        self._serial = np.maximum(outside_mpi - (self._parallel - mpi_inside), 0)
        self._work = np.array([team.useful_ns.sum() for team in teams])
        self.useful = float(self._serial.sum() + self._work.sum())
        self._mean_useful = self.useful / self.threads.sum()

    def _mean(self, by_rank: Floats) -> float:
        return float(np.average(by_rank, weights=self.threads))

    def _factors(self, mean: float, most: float) -> tuple[Figure, Figure, Figure]:
        """Returns parallel efficiency, load balance and communication efficiency."""
        runtime = self._runtime
        return efficiency(mean, runtime), efficiency(mean, most), efficiency(most, runtime)

    def multiplicative(self, has_bounds: bool) -> Multiplicative:
        most_useful = max(
            max(serial + team.useful_ns[0], team.useful_ns.max())
            for serial, team in zip(self._serial, self._teams, strict=True)
        )
        hybrid = self._factors(self._mean_useful, most_useful)
        mpi = self._factors(self._mean(self._outside_mpi), self._outside_mpi.max())
        balanced = Value(self._mean(self._work / self.threads + self._serial))
        bounded = balanced if has_bounds else _NO_BOUNDS
        return Multiplicative(
            *hybrid,
            *mpi,
            openmp_parallel_efficiency=efficiency(hybrid[0], mpi[0]),
            openmp_load_balance=efficiency(hybrid[1], mpi[1]),
            openmp_communication_efficiency=efficiency(hybrid[2], mpi[2]),
            openmp_region_efficiency=efficiency(bounded, self._mean(self._outside_mpi)),
            serial_region_efficiency=efficiency(self._mean_useful, bounded),
        )

    def additive(self, ideal: Figure) -> Additive:
        busy, runtime = self._serial + self._parallel, self._runtime
        mean, most = self._mean(busy), float(busy.max())

        def losing(time: Figure | float) -> Figure:
            return Value(1) - efficiency(time, runtime)

        return Additive(
            parallel_efficiency=losing(runtime - self._mean_useful),
            process_efficiency=losing(runtime - mean),
            load_balance=losing(most - mean),
            communication_efficiency=losing(runtime - most),
            serialisation_efficiency=losing(ideal - most),
            transfer_efficiency=losing(Value(runtime) - ideal),
            thread_efficiency=losing(mean - self._mean_useful),
            serial_region_efficiency=losing(self._mean(self._serial * (1 - 1 / self.threads))),
            openmp_region_efficiency=losing(self._mean(self._parallel - self._work / self.threads)),
        )

    def talp(self, offload: float) -> Talp:
        everything = self.threads.sum() * self._runtime
        active = self.useful + (self._runtime - self._serial - self._parallel).sum()
        longest = sum(team.team_longest_ns for team in self._teams)
        scheduled = everything - (sum(team.team_elapsed_ns for team in self._teams) - longest)
        balanced = scheduled - (longest - self._work.sum())
        return Talp(
            parallel_efficiency=efficiency(max(self.useful - offload, 0), everything),
            mpi_parallel_efficiency=efficiency(self._mean(self._outside_mpi), self._runtime),
            openmp_parallel_efficiency=efficiency(active, everything),
            openmp_serialisation_efficiency=efficiency(active, balanced),
            openmp_load_balance=efficiency(balanced, scheduled),
            openmp_scheduling_efficiency=efficiency(scheduled, everything),
        )
