"""The POP efficiencies, as trees in which each is the product of those under it."""

from collections.abc import Iterator, Sequence

from pyxphi.analysis.figure import Figure, Unavailable, Value
from pyxphi.analysis.pop.devices import DeviceEfficiencies
from pyxphi.analysis.pop.efficiencies import Pop
from pyxphi.analysis.pop.hybrid import Additive, Multiplicative, Talp
from pyxphi.report.blocks import Block, Folded, Heading, Text, notes
from pyxphi.report.section import Report, Section
from pyxphi.report.sentences import sentences
from pyxphi.report.tables import Column, Entry, Label, Table, efficiencies, numbers, percents, texts
from pyxphi.report.wording import ONE_RANK, explanation, percent, quality_label, with_unit

Tree = Sequence[tuple[int, str, Figure]]  # each efficiency's depth, name and value

_MOST_REGIONS = 20


def mpi_tree(of: Pop | Additive, depth: int = 0) -> Tree:
    return [
        (depth, "Parallel efficiency", of.parallel_efficiency),
        (depth + 1, "Load balance", of.load_balance),
        (depth + 1, "Communication", of.communication_efficiency),
        (depth + 2, "Serialisation", of.serialisation_efficiency),
        (depth + 2, "Transfer", of.transfer_efficiency),
    ]


def _hybrid_tree(of: Multiplicative | Additive | Talp) -> Tree:
    top = (0, "Hybrid parallel efficiency", of.parallel_efficiency)
    if isinstance(of, Additive):
        return [
            *(top, (1, "Process efficiency", of.process_efficiency), *mpi_tree(of, 1)[1:]),
            (1, "Thread efficiency", of.thread_efficiency),
            (2, "Serial regions", of.serial_region_efficiency),
            (2, "OpenMP regions", of.openmp_region_efficiency),
        ]
    factors = {"Load balance": of.openmp_load_balance}
    if isinstance(of, Talp):
        factors["Serialisation"] = of.openmp_serialisation_efficiency
        factors["Scheduling"] = of.openmp_scheduling_efficiency
    else:
        factors["Communication"] = of.openmp_communication_efficiency
    return [
        *(top, (1, "MPI parallel efficiency", of.mpi_parallel_efficiency)),
        (1, "OpenMP parallel efficiency", of.openmp_parallel_efficiency),
        *((2, name, figure) for name, figure in factors.items()),
    ]


def _device_tree(of: DeviceEfficiencies) -> Tree:
    return [
        (0, "Device parallel efficiency", of.parallel_efficiency),
        (1, "Load balance", of.load_balance),
        (1, "Communication", of.communication_efficiency),
        (1, "Orchestration", of.orchestration_efficiency),
        (0, "Host offload efficiency", of.offload_efficiency),
    ]


def _summary(report: Report) -> Iterator[Block]:
    pop = report.pop
    if report.logs.size > 1 or pop.hybrid or pop.devices:
        trees = [mpi_tree(pop)] * (report.logs.size > 1 and bool(pop.parallel_efficiency))
        trees += [_hybrid_tree(pop.hybrid.multiplicative)[:3]] if pop.hybrid else []
        trees += [_device_tree(pop.devices)] if pop.devices else []
        yield Heading("POP efficiencies, %")
        yield from (Text(product) for tree in trees for product in _products(tree))
        yield from _remarks(pop)


def _products(tree: Tree) -> Iterator[str]:
    """Yields a line for each efficiency that has factors, which takes less room than the tree."""
    terms = [f"{name}{quality_label(it.quality)} {percent(it.value)}" for _, name, it in tree]
    for number, (depth, *_) in enumerate(tree):
        end = next((n for n in range(number + 1, len(tree)) if tree[n][0] <= depth), len(tree))
        if factors := [terms[n] for n in range(number, end) if tree[n][0] == depth + 1]:
            yield f"{terms[number]} = {' × '.join(factors)}"
        elif not depth:
            yield terms[number]


def _remarks(pop: Pop) -> list[Block]:
    reasons = dict.fromkeys(it for it in vars(pop).values() if isinstance(it, Unavailable))
    return notes([*sentences(pop.notes), *(f"n/a: {explanation(why)}." for why in reasons)])


def _details(report: Report) -> Iterator[Block]:
    pop = report.pop
    if report.logs.size == 1 and pop.hybrid is None and pop.devices is None:
        yield Text(ONE_RANK, "absent")
        return
    yield _table("pop", mpi_tree(pop), reasons_in="")
    runtimes = (with_unit(it, "s") for it in (Value(pop.runtime_s), pop.ideal_runtime_s))
    yield Text(
        "From the {}. Runtime {}; if messages took no time, {}.".format(pop.source, *runtimes)
    )
    if by_node := pop.node_load_balance:
        between, within = (
            percent(it.value) for it in (by_node.between_nodes, by_node.within_nodes)
        )
        yield Text(f"Load balance is {between} % between nodes and {within} % within them.")
    yield from _remarks(pop)
    if hybrid := pop.hybrid:
        trees = {
            "multiplicative": hybrid.multiplicative,
            "additive": hybrid.additive,
            "talp": hybrid.talp,
        }
        for name, of in trees.items():
            if isinstance(of, Multiplicative | Additive | Talp):
                model = "as TALP counts" if name == "talp" else name
                title = f"MPI and {hybrid.threads} threads in all, {model}"
                yield Folded(title, [_table(name, _hybrid_tree(of))], name == "multiplicative")
    if pop.devices:
        columns = [*texts("node", "device"), numbers("kernels s"), numbers("exposed copies s")]
        rows: list[list[Entry]] = [
            [
                it.node,
                it.device + " (on the host's cores)" * it.on_host,
                it.kernel_s,
                it.exposed_transfer_s,
            ]
            for it in pop.devices.devices
        ]
        yield from (Heading("Devices"), _table("device-pop", _device_tree(pop.devices)))
        yield Table("devices", columns, rows)
    yield from _by_region(report)


def _table(name: str, tree: Tree, reasons_in: str | None = None) -> Table:
    rows: list[list[Entry]] = [[Label(text, depth), figure] for depth, text, figure in tree]
    columns = [Column("efficiency"), efficiencies("%")]
    return Table(name, columns, rows, is_ordered=True, is_by_row=True, reasons_in=reasons_in)


def _by_region(report: Report) -> Iterator[Block]:
    columns = [Column("region"), numbers("useful s"), numbers("most s"), percents("balance %")]
    columns += [numbers("MPI s"), numbers("waiting s")]
    rows: list[list[Entry]] = [
        [
            *(name, it.useful_mean_s, it.useful_max_s),
            it.useful_mean_s / it.useful_max_s if it.useful_max_s else None,
            *(it.mpi_mean_s, it.waiting_mean_s),
        ]
        for name, it in (report.mpi.regions or {}).items()
    ]
    if rows:
        yield Heading("Self time by region, per rank")
        yield Table("useful", columns, rows, _MOST_REGIONS, reasons_in="--show mpi")


SECTION = Section("pop", "POP efficiencies", _details, _summary)
