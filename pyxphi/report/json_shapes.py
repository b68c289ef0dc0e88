"""The JSON objects of a run and of a comparison, where their keys are not just a result's fields.

Programs depend on these keys, so none may be removed or renamed.
"""

from collections.abc import Mapping
from typing import Any

from pyxphi.analysis.compare import Comparison, MeasuredRun, Scaling
from pyxphi.analysis.counters.summary import Counters, Rates
from pyxphi.analysis.energy.balance import Balance, RegionEnergy
from pyxphi.analysis.energy.sampled_states import ALL_MPI_CALLS
from pyxphi.analysis.energy.summary import BOTH, Energy
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value
from pyxphi.analysis.findings.ranking import Finding
from pyxphi.analysis.mpi.activity import MpiActivity
from pyxphi.analysis.notes import Note
from pyxphi.analysis.offloads import Offload
from pyxphi.analysis.pop.devices import DeviceUse
from pyxphi.analysis.pop.efficiencies import Pop
from pyxphi.analysis.procedure.formulas import Quantities
from pyxphi.analysis.procedure.summary import Procedure
from pyxphi.analysis.resources.summary import NodeLoad, RankResources
from pyxphi.analysis.results import Results
from pyxphi.analysis.roofline import ON_DEVICE, Point, Roofline
from pyxphi.analysis.samples.shares import CallSite, FileListing, SampledProfile, Share
from pyxphi.log.tables.offload import TIMING_WORDS
from pyxphi.report.footprint import footprint_keys
from pyxphi.report.json_text import fields_of, names_with, reason_of, reasons_in, shape
from pyxphi.report.sentences import remedy_for, worded

Keys = dict[str, Any]

_MOST_REPEATED_NAMES = 32
_KERNEL_ENERGY_KEYS = ("energy_j", "low_j", "high_j", "method", "source", "split_equally")


def _explained(keys: Keys) -> Keys:
    return keys | {"unavailable": reasons_in(keys)}


def _counts(counts: Mapping[str, Figure], key: str) -> Keys:
    whole = {name: count and round(count.value) for name, count in counts.items()}
    return {key: whole, f"estimated_{key}": names_with(Quality.ESTIMATED, counts)}


shape.register(Note, worded)
shape.register(Pop, lambda pop: _explained(fields_of(pop)))
shape.register(MpiActivity, lambda mpi: _explained(fields_of(mpi)))
shape.register(RankResources, lambda it: _explained(fields_of(it)))
shape.register(NodeLoad, lambda it: _explained(fields_of(it)))
shape.register(DeviceUse, lambda it: fields_of(it, ("key",)))
shape.register(Roofline, lambda it: fields_of(it) | reason_of(it.ceilings))
shape.register(Rates, lambda it: vars(it) | {"estimated": names_with(Quality.ESTIMATED, vars(it))})


@shape.register
def _run(results: Results) -> Keys:
    regions = {
        name: fields_of(it, ("recursive_calls", "self_s_by_kind"))
        | {"kind": it.kind, "counters": {}}
        for name, it in results.regions.items()
    }
    for side, key in (("host", "counters"), ("device", "device_counters")):
        for name, counts in results.counters.counts[side].items():  # type: ignore[index]
            regions[name] |= _counts(counts.events, key)
    alignment = results.logs.alignment
    error_s = None if alignment.error_ns is None else alignment.error_ns / 1e9
    parts = ("counters", "roofline", "samples", "energy", "procedure", "pop", "mpi", "resources")
    return {
        **fields_of(results.overview, ("atom_steps",)),
        "alignment": {"method": alignment.method, "error_s": error_s},
        "findings": results.findings,
        "unchecked": results.unchecked,
        "regions": regions,
        "offloads": results.offloads.by_name,
        "kernels": kernels_with_energy(results),
        "copies": results.kernels.copies,
        "kernel_tracing": fields_of(results.kernels, ("by_name", "copies", "elsewhere_s")),
        **{name: getattr(results, name) for name in parts},
        "energy": shape(results.energy) | _function_energy(results.function_energy),
        "footprint": footprint_keys(results.footprint),
    }


@shape.register
def _finding(it: Finding) -> Keys:
    words = {"text": it.note, "evidence": _evidence(it.note), "remedy": remedy_for(it.note)}
    return {"code": it.code.value, **fields_of(it, ("note",)), **words}


def _evidence(note: Note) -> Keys:
    """Returns the figures and names in a note, with those of each clause as an object."""
    given = ((key, it) for key, it in note.data.items() if it is not None)
    return {key: _evidence(it) if isinstance(it, Note) else it for key, it in given}


@shape.register
def _call_site(site: CallSite) -> Keys:
    return vars(site) | {"caller": site.caller and site.caller._asdict()}


@shape.register
def _offload(offload: Offload) -> Keys:
    keys = _explained(fields_of(offload, ("why_untimed",))) | {"devices": sorted(offload.devices)}
    keys["partial"] = names_with(Quality.PARTIAL, vars(offload))
    keys["estimated"] = names_with(Quality.ESTIMATED, vars(offload))
    keys["why_untimed"] = reason_of(offload.why_untimed) if offload.untimed_calls else None
    for key in ("device_timing", "transfer_timing"):
        keys[key] = [TIMING_WORDS[timing] for timing in sorted(getattr(offload, key))]
    return keys


def kernels_with_energy(results: Results) -> dict[str, Keys]:
    found = {}
    for name, kernel in results.kernels.by_name.items():
        energy = results.kernel_energy.by_name[name]
        keys = fields_of(kernel) | dict.fromkeys(_KERNEL_ENERGY_KEYS) | {"energy_j": energy}
        if isinstance(energy, RegionEnergy):
            keys |= {key: getattr(energy, key) for key in _KERNEL_ENERGY_KEYS}
        partial = ["device_s"] * bool(kernel.device_s.quality & Quality.PARTIAL)
        partial += ["energy_j"] * bool(energy.quality & Quality.PARTIAL)
        found[name] = _explained(keys) | {"partial": partial}
    return found


@shape.register
def _counters(counters: Counters) -> Keys:
    regions: dict[str, Keys] = {}
    for side, by_region in counters.rates.items():
        for name, rates in by_region.items():
            regions.setdefault(name, {})[side] = rates
    return {"events": counters.events, **_counts(counters.process, "process"), "regions": regions}


@shape.register
def _point(point: Point) -> Keys:
    return vars(point) | {"reason": ON_DEVICE.reason if point.share_of_roof == ON_DEVICE else None}


@shape.register
def _samples(profile: SampledProfile) -> Keys:
    functions = [_without(shape(it), "line", "text") for it in profile.functions]
    return (
        fields_of(profile, ("why_empty",)) | reason_of(profile.why_empty) | {"functions": functions}
    )


@shape.register
def _listing(listing: FileListing) -> Keys:
    lines = [_without(shape(it), "language", "file", "function") for it in listing.lines]
    return vars(listing) | {"lines": lines}


shape.register(Share, lambda share: share.place._asdict() | fields_of(share, ("place",)))


def _without(keys: Keys, *names: str) -> Keys:
    return {name: value for name, value in keys.items() if name not in names}


@shape.register
def _energy(energy: Energy) -> Keys:
    totals, run = energy.totals, energy.attribution
    keys = fields_of(totals, ("unknown_scopes", "unmetered_scopes")) | reason_of(totals.total_j)
    keys["sensors"] = [
        vars(total)
        | {"response": it.response, "regions": dict(zip(run.names, intervals, strict=False))}
        for total, it in zip(totals.sensors, run.sensors, strict=True)
        for intervals in [it.estimate.sums(run.within).intervals if it.estimate else []]
    ]
    balances = {scope: it for scope, it in energy.balances.items() if scope != BOTH}
    regions: dict[str, Keys] = {}
    for scope, balance in balances.items():
        for name, region in _with_joints_once(balance).items():
            regions.setdefault(name, {})[scope] = region
    summed = _with_joints_once(energy.balances[BOTH]) if BOTH in energy.balances else {}
    more = {"complete": totals.complete, "regions": regions, "summed_regions": summed}
    return keys | more | {"balance": balances}


def _function_energy(balances: Mapping[str, Balance]) -> Keys:
    keys: Keys = {"functions": {}, "summed_functions": {}, "in_mpi": {}, "off_cpu": {}}
    for scope, balance in balances.items():
        functions = _with_joints_once(balance)
        in_mpi = functions.pop(ALL_MPI_CALLS, None)
        if scope == BOTH:
            keys["summed_functions"] = functions
            continue
        for name, function in functions.items():
            keys["functions"].setdefault(name, {})[scope] = function
        keys["in_mpi"][scope], keys["off_cpu"][scope] = in_mpi, balance.outside
    return keys


def _with_joints_once(balance: Balance) -> Keys:
    """Lists a long set of joint regions once, since a copy under each member would fill a disk."""
    listed_under: dict[object, str] = {}
    regions = {name: shape(it) for name, it in balance.regions.items()}
    for name, it in balance.regions.items():
        if it.joint and len(it.joint.regions) > _MOST_REPEATED_NAMES:
            first = listed_under.setdefault(it.joint, name)
            if first != name:
                regions[name]["joint"] = vars(it.joint) | {"regions": None, "listed_under": first}
    return regions


shape.register(Balance, lambda it: fields_of(it, ("regions", "quality")) | {"source": it.source})


@shape.register
def _region_energy(region: RegionEnergy) -> Keys:
    keys = fields_of(region, ("own", "joint", "quality")) | {"source": region.source}
    keys |= {f"self_{key}": value for key, value in vars(region.own).items()}
    return keys if region.energy_j else keys | {"joint": region.joint} | reason_of(region.energy_j)


@shape.register
def _quantities(it: Quantities) -> Keys:
    keys = vars(it.amounts) | fields_of(it.energies, ("device_energy_j",)) | vars(it.rates)
    for power in it.powers:
        keys[f"{power.meter}_{power.state}_power_w"] = power.power_w
        keys[f"{power.meter}_{power.state}_samples"] = power.samples
    for name in ("host_memory_traffic_bytes", "device_memory_traffic_bytes", "bus_traffic_bytes"):
        keys[name] = keys[name] and Value(round(keys[name].value))
    return keys | vars(it.per_joule)


@shape.register
def _procedure(procedure: Procedure) -> Keys:
    keys = _quantities(procedure.overall)
    for meter, power_w in procedure.baseline_power_w.items():
        keys[f"{meter}_baseline_power_w"] = power_w
        keys[f"{meter}_baseline_s"] = procedure.baseline_s[meter]
    return {
        **_explained(keys | {"energy_per_atom_step_j": procedure.energy_per_atom_step_j}),
        **{f"{meter}_{state}_fitted": it for (meter, state), it in procedure.fitted.items()},
        "energy_source": procedure.energy_source,
        "warnings": procedure.warnings,
        "ranks": [{"rank": rank, **_quantities(own)} for rank, own in procedure.ranks.items()],
    }


shape.register(Comparison, lambda it: vars(it) | {"runs": [_compared(*run) for run in it.runs]})


def _compared(run: MeasuredRun, scaling: Scaling) -> Keys:
    efficiencies = {
        name: it for name, it in vars(run.pop).items() if isinstance(it, Value | Unavailable)
    }
    figures = efficiencies | vars(run.measures) | vars(scaling)
    regions = {
        name: {"calls": it.calls, "mean_s": it.rank_mean_s, "max_s": it.rank_max_s}
        | {"self_mean_s": it.self_s / run.ranks_read}
        for name, it in run.regions.items()
    }
    return {
        **fields_of(run, ("ranks_read", "why_unfinished", "measures", "pop", "settings")),
        **_without(figures, "hybrid", "devices"),
        "regions": regions,
        "estimated": names_with(Quality.ESTIMATED, vars(run.measures)),
        "partial": names_with(Quality.PARTIAL, figures),
        "unavailable": reasons_in(figures),
    }
