"""The few sentences that open a report: the largest losses, and where to look."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pyxphi.analysis.mpi_activity import OUTSIDE_REGIONS

MOST_FINDINGS = 5
_SETUP_FUNCTIONS = ("MPI_Init", "MPI_Init_thread", "MPI_Finalize")
_SMALLEST_LOSS = 0.02

Summary = Mapping[str, Any]
Finding = tuple[float, str, str]  # share of the window that is lost, text, section to show


def findings(summary: Summary) -> list[dict[str, Any]]:
    """From the rest of `report --json`. `loss` is a share of the window, on the mean rank."""
    if not summary["window_s"]:
        return []
    sources = (_imbalance, _communication, _threads, _devices)
    found = [finding for source in sources for finding in source(summary)]
    found = sorted((each for each in found if each[0] >= _SMALLEST_LOSS), key=lambda each: -each[0])
    return [
        {"loss": loss, "text": text, "section": section}
        for loss, text, section in found[:MOST_FINDINGS]
    ]


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.0f} %"


def _place(region: str) -> str:
    return region.strip("()") if region == OUTSIDE_REGIONS else f"in {region}"


def _imbalance(summary: Summary) -> Iterator[Finding]:
    pop, regions = summary["pop"], summary["mpi"]["regions"]
    if pop["load_balance"] is None or not regions:
        return
    rank = pop["useful_s"].index(max(pop["useful_s"]))
    name, region = max(
        regions.items(),
        key=lambda item: item[1]["useful_on_busiest_rank_s"] - item[1]["useful_mean_s"],
    )
    if region["useful_mean_s"]:
        factor = region["useful_on_busiest_rank_s"] / region["useful_mean_s"]
        place = "on its own work" if len(regions) == 1 and name == OUTSIDE_REGIONS else _place(name)
        yield (
            pop["communication_efficiency"] - pop["parallel_efficiency"],
            f"Load balance {_percent(pop['load_balance'])}: rank {rank} spends "
            f"{factor:.{1 if factor >= 1.15 else 2}f} times the mean {place}",
            "pop",
        )


def _communication(summary: Summary) -> Iterator[Finding]:
    pop = summary["pop"]
    if pop["communication_efficiency"] is None:
        return
    setup = (pop["setup_s"] or 0) / pop["runtime_s"]
    yield (
        setup,
        f"Starting and ending MPI takes {_percent(setup)} of the run; "
        "--region NAME leaves that out",
        "mpi",
    )
    if pop["transfer_efficiency"] is None or pop["serialisation_efficiency"] is None:
        yield (
            1 - pop["communication_efficiency"] - setup,
            f"Communication efficiency {_percent(pop['communication_efficiency'])}: even the "
            f"busiest rank loses the rest{_mostly(summary, 'mpi_mean_s')}",
            "mpi",
        )
        return
    yield (
        pop["transfer_efficiency"] - pop["communication_efficiency"],
        f"Serialisation efficiency {_percent(pop['serialisation_efficiency'])}: ranks would wait "
        f"for each other even on an ideal network{_longest_wait(summary)}",
        "waits",
    )
    transfer = 1 - pop["transfer_efficiency"] - setup
    where = _mostly(summary, "mpi_mean_s", less="waiting_mean_s")
    yield (
        transfer,
        f"Transfer efficiency {_percent(pop['transfer_efficiency'])}: an ideal network would save "
        f"{transfer * pop['runtime_s']:.3g} s{where}",
        "mpi",
    )


def _mostly(summary: Summary, figure: str, less: str = "") -> str:
    """Names the region with the most of a figure, or failing that the costliest MPI function."""
    seconds = {
        name: (region[figure] or 0) - (region.get(less) or 0)
        for name, region in (summary["mpi"]["regions"] or {}).items()
    }
    if OUTSIDE_REGIONS in seconds and less:
        seconds[OUTSIDE_REGIONS] -= summary["pop"]["setup_s"] or 0
    name = max(seconds, key=seconds.__getitem__, default=OUTSIDE_REGIONS)
    if name != OUTSIDE_REGIONS and seconds[name] > 0:
        return f", most of all in {name}"
    functions = (name for name in summary["mpi"]["functions"] or () if name not in _SETUP_FUNCTIONS)
    function = next(functions, None)
    return f"; the costliest call is {function}" if function else ""


def _longest_wait(summary: Summary) -> str:
    waits = summary["mpi"]["waits"]
    if not waits or not waits["waiter"]:
        return ""
    awaited: Counter[int] = Counter()
    for rank, seconds in zip(waits["awaited"], waits["waiting_s"], strict=True):
        awaited[rank] += seconds
    return f", longest for rank {awaited.most_common(1)[0][0]}{_mostly(summary, 'waiting_mean_s')}"


def _threads(summary: Summary) -> Iterator[Finding]:
    hybrid = summary["pop"]["hybrid"]
    if not hybrid:
        return
    if not hybrid["additive"]:
        tree = hybrid["multiplicative"]
        loss = tree["mpi_parallel_efficiency"] - tree["parallel_efficiency"]
        yield loss, f"Threads are idle outside MPI for {_percent(loss)} of their time", "pop"
        return
    serial = 1 - hybrid["additive"]["serial_region_efficiency"]
    parallel = 1 - hybrid["additive"]["openmp_region_efficiency"]
    yield (
        serial,
        f"Threads idle for {_percent(serial)} of their time while one of them works outside "
        "the parallel regions",
        "pop",
    )
    yield (
        parallel,
        f"Threads lose {_percent(parallel)} of their time inside parallel regions, to uneven work "
        "and to forking and joining",
        "pop",
    )


def _devices(summary: Summary) -> Iterator[Finding]:
    tree = summary["pop"]["devices"]
    if not tree or tree["load_balance"] is None:
        return
    busy = tree["orchestration_efficiency"]
    computing = busy * tree["communication_efficiency"]
    copies = {name: each["transfer_s"] or 0 for name, each in summary.get("offloads", {}).items()}
    where = (
        f", most of all in {max(copies, key=copies.__getitem__)}" if any(copies.values()) else ""
    )
    busiest = max(tree["devices"], key=lambda device: device["kernel_s"])
    yield (
        1 - busy,
        f"Device orchestration {_percent(busy)}: even the busiest device is given no work for the "
        "rest of the time",
        "pop",
    )
    yield (
        busy - computing,
        f"Device communication {_percent(tree['communication_efficiency'])}: copies that no kernel "
        f"hides take {(busy - computing) * summary['window_s']:.3g} s{where}",
        "pop",
    )
    yield (
        computing - tree["parallel_efficiency"],
        f"Device load balance {_percent(tree['load_balance'])}: {busiest['device']} on "
        f"{busiest['node']} computes for {1 / tree['load_balance']:.1f} times the mean",
        "pop",
    )
