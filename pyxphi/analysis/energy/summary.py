"""A run's energy: the totals, and their balance by region."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyxphi.analysis.energy.balance import Balance, RegionEnergy, balance_of, region_energies
from pyxphi.analysis.energy.by_node import NamedEnergy, RunEnergy, SensorEnergy
from pyxphi.analysis.energy.totals import SCOPES, Totals
from pyxphi.analysis.figure import Quality

BOTH = "host and accelerator"


@dataclass(frozen=True)
class Energy:
    totals: Totals
    attribution: RunEnergy

    @cached_property
    def scopes(self) -> Mapping[str, list[SensorEnergy]]:
        """The counted sensors of each scope, and of `BOTH` where there are two.

        A scope is left out where a whole node is missing, as every figure would be too low.
        """
        return self._scopes_of(self.attribution)

    def _scopes_of(self, named: NamedEnergy) -> dict[str, list[SensorEnergy]]:
        counted = [each for each in named.sensors if each.sensor.counted]
        found = {
            scope: sensors
            for scope in SCOPES
            for sensors in [[each for each in counted if each.sensor.description.scope == scope]]
            if scope not in self.totals.unknown_scopes and any(each.estimate for each in sensors)
        }
        return found | {BOTH: counted} if len(found) == len(SCOPES) else found

    @cached_property
    def balances(self) -> Mapping[str, Balance]:
        """The joules by region of each scope. The last one covers the most."""
        return self.balances_of(self.attribution)

    def balances_of(self, named: NamedEnergy) -> dict[str, Balance]:
        return {
            scope: balance_of(named, sensors, self._quality(scope))
            for scope, sensors in self._scopes_of(named).items()
        }

    def of_paths(self, paths: list[int]) -> dict[str, RegionEnergy]:
        """Returns by scope the joules of some of `RunInWindow.paths`, children included."""
        tree = self.attribution.tree
        is_own = np.isin(np.arange(len(tree.paths)), paths)
        within, own = tree.parts_of(tree.paths.inside(is_own))[None], tree.parts_of(is_own)[None]
        return {
            scope: region_energies(sensors, [""], within, own, self._quality(scope))[0]
            for scope, sensors in self.scopes.items()
        }

    def _quality(self, scope: str) -> int:
        scopes = SCOPES if scope == BOTH else (scope,)
        return Quality.PARTIAL * any(each in self.totals.unmetered_scopes for each in scopes)
