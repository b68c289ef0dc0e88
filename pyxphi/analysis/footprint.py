"""What runs used of a facility: kilowatt-hours, core-hours and node-hours, CO2 and money."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyxphi.analysis.energy.by_node import RunEnergy
from pyxphi.analysis.energy.totals import Totals, counted_meters
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, total
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.notes import Code, Note, distinct
from pyxphi.analysis.number_sets import set_bits
from pyxphi.analysis.overview import caveats
from pyxphi.analysis.window import RunInWindow
from pyxphi.errors import InputError
from pyxphi.log.tables.resources import AFFINITY_NOTES

_J_PER_KWH, _S_PER_HOUR = 3.6e6, 3600
_RANGES = {"pue": (1, 10), "carbon_g_per_kwh": (0, 5000), "price_per_kwh": (0, 1_000_000)}
_NOT_GIVEN = {
    "pue": Unavailable("no PUE was given", "give --pue, which is 1 for no overhead"),
    "carbon_g_per_kwh": Unavailable("no carbon intensity was given", "give --carbon-g-per-kwh"),
    "price_per_kwh": Unavailable("no price was given", "give --price-per-kwh"),
}
_NO_CPUS = Unavailable("the logs do not say which CPUs the ranks had")
_UNDER_COUNTED = {Code.BAD_FILE, Code.RANKS_MISSING, Code.WRONG_LAUNCHER}


@dataclass(frozen=True)
class Factors:
    """What the user says of the facility. A factor that was not given is never assumed."""

    pue: float | None = None
    carbon_g_per_kwh: float | None = None
    price_per_kwh: float | None = None

    @classmethod
    def checked(cls, **given: object) -> "Factors":
        """Takes numbers or their texts, with None for what is not known."""
        return cls(**{name: _factor(name, it) for name, it in given.items() if it is not None})

    def figure(self, name: str) -> Figure:
        if (value := getattr(self, name)) is None:
            return _NOT_GIVEN[name]
        return Value(value)


class Meter(NamedTuple):
    """A kind of sensor that counted."""

    family: str
    covers: str
    reading: str
    idle_w: float | None  # the model's parameters
    core_w: float | None


@dataclass(frozen=True)
class Usage:
    """What one run used in its window."""

    identity: object
    region: str | None
    window_s: float
    nodes: int
    is_complete: bool
    has_failed: bool
    kwh: Figure
    core_hours: Figure
    node_hours: Figure
    lacks_topology: bool  # its logs do not say which CPUs are threads of one core
    cpus: list[str]
    versions: list[str]  # of the pyxphi that recorded it
    covers: str | None  # the hardware, in words
    meters: set[Meter]
    lacks: list[Note]  # what makes its energy lower than that of this hardware
    notes: list[Note]  # those, and all else that bears on the figures


@dataclass(frozen=True)
class Footprint:
    kwh: Figure
    facility_kwh: Figure
    co2_kg: Figure
    cost: Figure
    core_hours: Figure
    node_hours: Figure
    factors: Factors
    runs: Sequence[Usage]
    unreadable: Sequence[str]  # why each run that is not among them could not be read


def usage_of(run: RunInWindow, totals: Totals, attribution: RunEnergy) -> Usage:
    logs = run.logs
    hours = Value(run.window.length_s / _S_PER_HOUR, Quality.PARTIAL * (not logs.complete))
    cores = [_cores(ranks) for ranks in logs.nodes.values()]
    attributes = [rank.log.attrs() for rank in logs.ranks]
    read = counted_meters(attribution.sensors)
    return Usage(
        identity=logs.identity,
        region=run.window.region,
        window_s=run.window.length_s,
        nodes=len(logs.nodes),
        is_complete=logs.complete,
        has_failed=bool(logs.failures),
        kwh=totals.total_j / _J_PER_KWH * Value(1, hours.quality),
        core_hours=hours * sum(cores) if all(cores) else _NO_CPUS,
        node_hours=hours * len(logs.nodes),
        lacks_topology=any("cpu_siblings" not in each for each in attributes),
        cpus=distinct(filter(None, (each.get("cpu") for each in attributes))),
        versions=distinct(filter(None, (each.get("pyxphi_version") for each in attributes))),
        covers=totals.covers,
        meters={Meter(it.family, it.covers, it.reading, it.idle_w, it.core_w) for it in read},
        lacks=totals.lacks,
        notes=[*(it for it in caveats(logs) if it.code in _UNDER_COUNTED), *totals.notes],
    )


def footprint_of(
    runs: Sequence[Usage], factors: Factors, unreadable: Sequence[str] = ()
) -> Footprint:
    def summed(figures: list[Figure]) -> Figure:
        known = [each for each in figures if each]
        is_partial = bool(unreadable) or len(known) < len(figures)
        return total(known, figures[0]) * Value(1, Quality.PARTIAL * is_partial)

    kwh = summed([run.kwh for run in runs])
    facility_kwh = kwh * factors.figure("pue")
    return Footprint(
        kwh=kwh,
        facility_kwh=facility_kwh,
        co2_kg=kwh and factors.figure("carbon_g_per_kwh") / 1000 * facility_kwh,
        cost=kwh and factors.figure("price_per_kwh") * facility_kwh,
        core_hours=summed([run.core_hours for run in runs]),
        node_hours=summed([run.node_hours for run in runs]),
        factors=factors,
        runs=runs,
        unreadable=unreadable,
    )


def _cores(ranks: Sequence[AlignedRank]) -> int:
    """Counts the cores on which any thread of a node's ranks was allowed to run."""
    cpus, core_of = set[int](), dict[int, int]()
    for log in (rank.log for rank in ranks):
        cpus.update(log.attrs().get("cpu_affinity", ()))
        cpus.update(set_bits(int(noted["mask"], 16) for noted in log.notes(AFFINITY_NOTES)))
        for siblings in log.attrs().get("cpu_siblings", ()):
            core_of |= dict.fromkeys(siblings, siblings[0])
    return len({core_of.get(cpu, cpu) for cpu in cpus})


def _factor(name: str, given: object) -> float:
    least, most = _RANGES[name]
    try:
        if least <= (value := float(str(given))) <= most:
            return value
    except ValueError:
        pass
    raise InputError(
        f"{name} cannot be {given!r}; give a number from {least} to {most:,}, such as 1.25"
    )
