"""The three families of POP metrics for MPI with threads. docs/pop.md has the formulas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.pop.thread_time import ThreadTime

Floats = NDArray[np.float64]
Figures = dict[str, float | None]


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    if numerator is None or not denominator:
        return None
    return float(numerator / denominator)


class Hybrid:
    """Arrays are by rank, and means over ranks are weighted by threads."""

    def __init__(
        self, outside_mpi_ns: Floats, teams: Sequence[ThreadTime], runtime_ns: float
    ) -> None:
        self._teams, self._runtime = teams, runtime_ns
        self.threads = np.array([team.threads for team in teams])
        self._outside_mpi = outside_mpi_ns
        self._parallel = np.array([team.elapsed_ns for team in teams])
        mpi_inside = np.array([team.mpi_inside_ns for team in teams])
        self._serial = np.maximum(outside_mpi_ns - (self._parallel - mpi_inside), 0)
        self._work = np.array([team.useful_ns.sum() for team in teams])
        self.useful_ns = float(self._serial.sum() + self._work.sum())
        self._mean_useful = self.useful_ns / self.threads.sum()
        self._most_useful = max(
            max(serial + team.useful_ns[0], team.useful_ns.max())
            for serial, team in zip(self._serial, teams, strict=True)
        )

    def figures(self, ideal_ns: float | None, offload_ns: float) -> dict[str, Any]:
        has_bounds = all(team.has_region_bounds for team in self._teams)
        return {
            "threads": int(self.threads.sum()),
            "useful_total_s": self.useful_ns / 1e9,
            "multiplicative": self._multiplicative(has_bounds),
            "additive": self._additive(ideal_ns) if has_bounds else None,
            "talp": self._talp(offload_ns) if has_bounds else None,
        }

    def _mean(self, by_rank: Floats) -> float:
        return float(np.average(by_rank, weights=self.threads))

    def _multiplicative(self, has_bounds: bool) -> Figures:
        hybrid = _efficiencies(self._mean_useful, self._most_useful, self._runtime)
        mpi = _efficiencies(self._mean(self._outside_mpi), self._outside_mpi.max(), self._runtime)
        spread = self._mean(self._work / self.threads + self._serial) if has_bounds else None
        return {
            **hybrid,
            **{f"mpi_{name}": value for name, value in mpi.items()},
            **{f"openmp_{name}": ratio(hybrid[name], mpi[name]) for name in hybrid},
            "openmp_region_efficiency": ratio(spread, self._mean(self._outside_mpi)),
            "serial_region_efficiency": ratio(self._mean_useful, spread),
        }

    def _additive(self, ideal_ns: float | None) -> Figures:
        busy = self._serial + self._parallel
        mean, most = self._mean(busy), float(busy.max())
        losses_ns = {
            "parallel_efficiency": self._runtime - self._mean_useful,
            "process_efficiency": self._runtime - mean,
            "load_balance": most - mean,
            "communication_efficiency": self._runtime - most,
            "serialisation_efficiency": None if ideal_ns is None else ideal_ns - most,
            "transfer_efficiency": None if ideal_ns is None else self._runtime - ideal_ns,
            "thread_efficiency": mean - self._mean_useful,
            "serial_region_efficiency": self._mean(self._serial * (1 - 1 / self.threads)),
            "openmp_region_efficiency": self._mean(self._parallel - self._work / self.threads),
        }
        return {
            name: None if loss is None else float(1 - loss / self._runtime)
            for name, loss in losses_ns.items()
        }

    def _talp(self, offload_ns: float) -> Figures:
        everything = self.threads.sum() * self._runtime
        in_mpi = (self._runtime - self._serial - self._parallel).sum()
        longest = sum(team.team_longest_ns for team in self._teams)
        imbalance = longest - self._work.sum()
        scheduling = sum(team.team_elapsed_ns for team in self._teams) - longest
        active = self.useful_ns + in_mpi
        return {
            "parallel_efficiency": ratio(max(self.useful_ns - offload_ns, 0), everything),
            "mpi_parallel_efficiency": ratio(self._mean(self._outside_mpi), self._runtime),
            "openmp_parallel_efficiency": ratio(active, everything),
            "openmp_serialisation_efficiency": ratio(active, everything - scheduling - imbalance),
            "openmp_load_balance": ratio(
                everything - scheduling - imbalance, everything - scheduling
            ),
            "openmp_scheduling_efficiency": ratio(everything - scheduling, everything),
        }


def _efficiencies(mean_ns: float, most_ns: float, runtime_ns: float) -> Figures:
    return {
        "parallel_efficiency": ratio(mean_ns, runtime_ns),
        "load_balance": ratio(mean_ns, most_ns),
        "communication_efficiency": ratio(most_ns, runtime_ns),
    }
