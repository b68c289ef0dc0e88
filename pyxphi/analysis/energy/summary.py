"""The results as the `energy` object of `report --json`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pyxphi.analysis.energy.figures import Balance, RegionEnergy, balance_of
from pyxphi.analysis.energy.of_run import attribute_run
from pyxphi.analysis.energy.totals import SCOPES, energy_totals
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window

Entry = dict[str, Any]

_MOST_REPEATED_NAMES = 32


def balances(logs: RunLogs, window: Window) -> dict[str, Balance]:
    """By scope. There is none where a node is missing, as every figure would be too low."""

    def merge() -> Iterator[tuple[str, Balance]]:
        run, totals = attribute_run(logs, window), energy_totals(logs, window)
        for scope in SCOPES:
            sensors = [
                each
                for each in run.sensors
                if each.sensor.counted and each.sensor.description.scope == scope
            ]
            if scope not in totals.unknown_scopes and any(each.estimate for each in sensors):
                yield scope, balance_of(run, sensors)

    return logs.cached(("energy balances", window), lambda: dict(merge()))


def window_totals(logs: RunLogs, window: Window) -> Entry:
    """The `energy` object without its regions. docs/sensors.md has the keys."""
    totals = asdict(energy_totals(logs, window))
    del totals["unknown_scopes"]
    return totals


def energy_summary(logs: RunLogs, window: Window) -> Entry:
    """The sensors' totals and their attribution. docs/energy.md has the keys."""
    return logs.cached(("energy", window), lambda: _summarise(logs, window))


def _summarise(logs: RunLogs, window: Window) -> Entry:
    energy, run = window_totals(logs, window), attribute_run(logs, window)
    for entry, sensor in zip(energy["sensors"], run.sensors, strict=True):
        figures = sensor.estimate.sums(run.within).figures if sensor.estimate else []
        entry["response"] = sensor.response and asdict(sensor.response)
        entry["regions"] = dict(zip(run.names, map(vars, figures), strict=False))
    energy |= {"regions": {}, "balance": {}}
    for scope, balance in balances(logs, window).items():
        entry = energy["balance"][scope] = vars(balance) | {
            "outside": region_entry(balance.outside)
        }
        for name, region in entry.pop("regions").items():
            energy["regions"].setdefault(name, {})[scope] = region_entry(region)
    return energy


def region_entry(region: RegionEnergy) -> Entry:
    entry = vars(region) | {f"self_{key}": value for key, value in vars(region.own).items()}
    del entry["own"], entry["unresolved"]
    why = region.unresolved
    return entry | vars(why) | {"joint": why.joint and vars(why.joint)} if why else entry


def without_repeated_lists(energy: Entry) -> Entry:
    """Lists a long set of joint regions once, since a copy under each member would fill a disk."""
    listed_under: dict[int, str] = {}

    def shortened(name: str, figure: Entry) -> Entry:
        joint = figure.get("joint")
        if not joint or len(joint["regions"]) <= _MOST_REPEATED_NAMES:
            return figure
        if (first := listed_under.setdefault(id(joint["regions"]), name)) == name:
            return figure
        return figure | {"joint": joint | {"regions": None, "listed_under": first}}

    regions = {
        name: {scope: shortened(name, figure) for scope, figure in by_scope.items()}
        for name, by_scope in energy["regions"].items()
    }
    return energy | {"regions": regions}
