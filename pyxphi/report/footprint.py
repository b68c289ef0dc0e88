"""A footprint as blocks and as JSON, with a methods paragraph that is true of its runs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyxphi.analysis.figure import Figure, Quality, source_of
from pyxphi.analysis.footprint import Footprint, Meter, Usage
from pyxphi.analysis.notes import Code, Note, distinct, some
from pyxphi.log.tables.power import INCLUDES_ACCELERATORS, STANDS_FOR_HOST
from pyxphi.report.blocks import Block, Chapter, Document, Facts, Heading, Text
from pyxphi.report.json_text import names_with, reasons_in
from pyxphi.report.sentences import sentences
from pyxphi.report.wording import counted, explanation, in_words, left_out, significant, with_unit

_MOST_NOTES, _MOST_LACKS = 6, 3
_FIGURES = {
    "kwh": ("Energy", "kWh"),
    "facility_kwh": ("With the facility", "kWh"),
    "co2_kg": ("CO2", "kg"),
    "cost": ("Cost", "in the price's currency"),
    "core_hours": ("Cores", "core-hours"),
    "node_hours": ("Nodes", "node-hours"),
}
_INTERFACES = {
    "rapl": "RAPL",
    "perf": "RAPL",
    "nvml": "NVML",
    "cray": "Cray's pm_counters",
    "phi": "the Xeon Phi's driver",
    "user": "an added sensor",
}
_SHARING = {Code.SHARED_NODE, Code.SHARED_GPU, Code.SHARED_BOARD}


def footprint_document(footprint: Footprint) -> Document:
    chapter = Chapter("footprint", "", [*footprint_blocks(footprint)])
    remarks = _notes(footprint)
    remarks[_MOST_NOTES:] = left_out(len(remarks) - _MOST_NOTES, "note", "footprint --json")
    return Document("Footprint", counted(len(footprint.runs), "run"), remarks, [chapter])


def footprint_blocks(footprint: Footprint) -> Iterator[Block]:
    yield footprint_facts(footprint)
    yield from (Heading("Methods"), Text(methods(footprint)))


def footprint_facts(footprint: Footprint) -> Facts:
    def words(figure: Figure, unit: str) -> str:
        return with_unit(figure, unit, 3) if figure else f"n/a: {explanation(figure)}"

    figures = _figures(footprint)
    return Facts([(label, words(figures[name], unit)) for name, (label, unit) in _FIGURES.items()])


def methods(footprint: Footprint) -> str:
    """Returns a paragraph for a paper or a report."""
    parts = (_resources, _energy, _shortfalls, _facility)
    return " ".join(sentence for part in parts for sentence in part(footprint))


def _figures(footprint: Footprint) -> dict[str, Figure]:
    return {name: getattr(footprint, name) for name in _FIGURES}


def _notes(footprint: Footprint) -> list[str]:
    unread = (f"A run is left out: {problem}." for problem in footprint.unreadable)
    return [*unread, *_each_once([run.notes for run in footprint.runs])]


def _each_once(by_run: Sequence[Sequence[Note]]) -> list[str]:
    """Words the runs' notes. One that is not true of all runs says how many it is true of."""
    counts = Counter(text for own in by_run for text in dict.fromkeys(sentences(own)))
    return [
        text if count == len(by_run) else f"In {count:,} of the runs: {text}"
        for text, count in counts.items()
    ]


def _amount(figure: Figure, unit: str) -> str:
    least = "at least " * bool(figure.quality & Quality.PARTIAL)
    return f"{least}{significant(figure.value, 3)} {unit}"


def _resources(footprint: Footprint) -> Iterator[str]:
    runs = footprint.runs
    subject = "The run" if len(runs) == 1 else f"The {len(runs):,} runs"
    if runs[0].region is not None:
        subject = f'The region "{runs[0].region}"'
    least, most = min(run.nodes for run in runs), max(run.nodes for run in runs)
    cpus = distinct(cpu for run in runs for cpu in run.cpus)
    machine = (
        f"{least} to " * (least < most) + counted(most, "node") + f" ({some(cpus)})" * any(cpus)
    )
    time = f"{significant(sum(run.window_s for run in runs), 3)} s" + " in all" * (len(runs) > 1)
    text = f"{subject} took {time} on {machine}, or {_amount(footprint.node_hours, 'node-hours')}"
    if footprint.core_hours:
        cores = "hardware threads" if any(run.lacks_topology for run in runs) else "cores"
        text += f" and {_amount(footprint.core_hours, 'core-hours')}"
        text += f" of the {cores} that the processes were allowed to use"
    yield f"{text}."
    yield "That leaves out the launch, the start and end of MPI, and any idle windows."


def _energy(footprint: Footprint) -> Iterator[str]:
    if not footprint.kwh:
        yield f"The energy is not known, since {footprint.kwh.reason}."
        return
    runs = [run for run in footprint.runs if run.kwh]
    tool = f"pyxphi {in_words(distinct(it for run in runs for it in run.versions))}".strip()
    verb = "estimated" if footprint.kwh.quality & Quality.MODELLED else "measured"
    yield f"The energy was {verb} with {tool} as {_amount(footprint.kwh, 'kWh')}."
    for coverage, count in (counts := Counter(map(_coverage, runs))).items():
        yield f"{'It' if len(counts) == 1 else 'For ' + counted(count, 'run') + ', it'} {coverage}"


def _coverage(run: Usage) -> str:
    text = f"covers {run.covers}, but not {in_words(_not_covered(run.meters), 'or')}."
    if read := distinct(_instrument(it) for it in run.meters if it.reading != "cpu_time"):
        text += f" Its sources are {in_words(read)}."
    models = (it for it in run.meters if it.reading == "cpu_time")
    for idle_w, core_w in sorted({(it.idle_w or 0, it.core_w or 0) for it in models}):
        text += (
            f" The host's power was not measured, but modelled from CPU time, as {idle_w:g} W for"
            f" a node and {core_w:g} W for each busy core."
        )
    return text


def _instrument(meter: Meter) -> str:
    kind = "energy counters" if meter.reading == "energy" else "power readings"
    return f"{kind} from {_INTERFACES.get(meter.family, 'Linux device drivers')}"


def _not_covered(meters: Iterable[Meter]) -> list[str]:
    covers = {meter.covers for meter in meters}
    parts = {
        "the CPUs": STANDS_FOR_HOST,
        "DRAM": ("node", "platform", "module", "host", "memory"),
        "accelerators": (*INCLUDES_ACCELERATORS, "accelerator"),
        "the rest of a node (such as fans and power supplies)": ("node", "platform"),
    }
    unseen = [part for part, covering in parts.items() if covers.isdisjoint(covering)]
    unseen += ["what the platform's meter leaves out"] * ("platform" in covers)
    return [*unseen, "the network", "shared storage"]


def _shortfalls(footprint: Footprint) -> Iterator[str]:
    runs = footprint.runs

    def among(count: int) -> str:
        return "The run" if len(runs) == 1 else f"{count:,} of the runs"

    if count := sum(not run.is_complete for run in runs):
        yield f"{among(count)} left incomplete logs, which count as far as they go."
    if count := sum(run.has_failed for run in runs):
        yield f"{among(count)} ended with an error."
    if footprint.kwh and (count := sum(not run.kwh for run in runs)):
        yield f"{among(count)} gave no figure for the energy."
    if footprint.unreadable:
        yield f"The logs of {counted(len(footprint.unreadable), 'more run')} could not be read."
    lacks = _each_once([run.lacks if run.kwh else [] for run in runs])
    yield from lacks[:_MOST_LACKS]
    yield from ["The energy has further gaps."] * (len(lacks) > _MOST_LACKS)
    codes = {each.code for run in runs if run.kwh for each in run.notes}
    if codes & _SHARING:
        yield "The hardware was not the job's alone, so the energy may include that of other work."
    if Code.BELOW_RESOLUTION in codes:
        yield "Times too short for the sensors were measured with some of what surrounds them."


def _facility(footprint: Footprint) -> Iterator[str]:
    factors, results = footprint.factors, []
    if footprint.co2_kg:
        co2 = _amount(footprint.co2_kg, "kg of CO2")
        results.append(f"{co2} at {factors.carbon_g_per_kwh:g} g/kWh")
    if footprint.cost:
        cost = _amount(footprint.cost, "").strip()
        results.append(f"a cost of {cost} at {factors.price_per_kwh:g} per kWh")
    if footprint.facility_kwh:
        facility = _amount(footprint.facility_kwh, "kWh")
        meaning = f", which means {in_words(results)}" * bool(results)
        yield f"With a PUE of {factors.pue:g}, that energy comes to {facility}{meaning}."
    elif footprint.kwh:
        yield "The facility's overhead, such as cooling, is not included."


def footprint_keys(footprint: Footprint) -> dict[str, Any]:
    figures = _figures(footprint)
    return {
        **figures,
        **vars(footprint.factors),
        "source": source_of(footprint.kwh.quality) if footprint.kwh else None,
        "runs": len(footprint.runs),
        "partial": names_with(Quality.PARTIAL, figures),
        "unavailable": reasons_in(figures),
        "notes": _notes(footprint),
        "methods": methods(footprint),
    }
