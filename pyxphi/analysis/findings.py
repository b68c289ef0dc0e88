"""The few sentences that open a report: the largest losses, and where to look."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import OUTSIDE_REGIONS, mpi_activity
from pyxphi.analysis.offloads import offloads
from pyxphi.analysis.pop.efficiencies import pop
from pyxphi.analysis.profile import flat_profile
from pyxphi.analysis.window import Window

MOST_FINDINGS = 5
SMALLEST_LOSS = 0.02
_SETUP_FUNCTIONS = ("MPI_Init", "MPI_Init_thread", "MPI_Finalize")
_COSTLY_KINDS = {"io": "Input and output take", "transfer": "Declared transfers take"}

Figures = Mapping[str, Any]


class Finding(NamedTuple):
    loss: float  # a share of the window, on the mean rank, thread or device
    text: str
    section: str  # for `report --show`


def findings(logs: RunLogs, window: Window) -> list[dict[str, Any]]:
    """The `findings` of `report --json`, the largest loss first."""
    if not window.length_ns:
        return []
    figures, activity = pop(logs, window), mpi_activity(logs, window)
    found = [
        *_imbalance(figures, activity),
        *_communication(figures, activity),
        *_threads(figures),
        *_devices(figures, logs, window),
        *_costly_kinds(logs, window, ["io"] if figures["devices"] else list(_COSTLY_KINDS)),
    ]
    found.sort(key=lambda finding: -finding.loss)
    return [each._asdict() for each in found[:MOST_FINDINGS] if each.loss >= SMALLEST_LOSS]


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.0f} %"


def _times(factor: float) -> str:
    return f"{factor:.{1 if factor >= 1.15 else 2}f} times"


def _imbalance(figures: Figures, activity: Figures) -> Iterator[Finding]:
    regions = activity["regions"]
    if figures["load_balance"] is None or not regions:
        return
    rank = figures["useful_s"].index(max(figures["useful_s"]))
    name, region = max(
        regions.items(),
        key=lambda item: item[1]["useful_on_busiest_rank_s"] - item[1]["useful_mean_s"],
    )
    if not region["useful_mean_s"]:
        return
    factor = _times(region["useful_on_busiest_rank_s"] / region["useful_mean_s"])
    place = f"in {name}" if name != OUTSIDE_REGIONS else "outside MPI and all regions"
    yield Finding(
        figures["communication_efficiency"] - figures["parallel_efficiency"],
        f"Load balance {_percent(figures['load_balance'])}: rank {rank} spends {factor} the mean "
        f"{place if len(regions) > 1 or name != OUTSIDE_REGIONS else 'outside MPI'}",
        "pop",
    )


def _communication(figures: Figures, activity: Figures) -> Iterator[Finding]:
    """The launch is taken out of the other losses: its waits are serialisation."""
    communication, transfer = figures["communication_efficiency"], figures["transfer_efficiency"]
    if communication is None:
        return
    runtime_s = figures["runtime_s"]
    setup, setup_waits = ((figures[key] or 0) / runtime_s for key in ("setup_s", "setup_waiting_s"))
    text = f"Starting the ranks and MPI takes {_percent(setup)} of the time; --region leaves it out"
    yield Finding(setup, text, "mpi")
    in_calls, in_waits = _places(activity, setup * runtime_s, setup_waits * runtime_s)
    if figures["serialisation_efficiency"] is None:
        loss = 1 - communication - setup
        yield Finding(
            loss,
            f"Communication efficiency {_percent(communication)}: even the busiest rank loses "
            f"{loss * runtime_s:.3g} s{in_calls}",
            "mpi" if activity["functions"] else "pop",
        )
        return
    # Where the replay adds waits of its own, no more can be lost than really was.
    yield Finding(
        min(transfer - setup_waits, 1 - setup) - communication,
        f"Serialisation efficiency {_percent(figures['serialisation_efficiency'])}: even on an "
        f"ideal network ranks would wait{_most_awaited(activity)}{in_waits}",
        "mpi",
    )
    loss = 1 - transfer - (setup - setup_waits)
    yield Finding(
        loss,
        f"Transfer efficiency {_percent(transfer)}: an ideal network would save "
        f"{loss * runtime_s:.3g} s{in_calls}",
        "mpi",
    )


def _places(activity: Figures, setup_s: float, setup_waiting_s: float) -> tuple[str, str]:
    """Where most time goes to communicating, and where most goes to waiting."""
    regions = (activity["regions"] or {}).items()
    waiting_s = {name: region["waiting_mean_s"] or 0 for name, region in regions}
    rest_s = {name: region["mpi_mean_s"] - waiting_s[name] for name, region in regions}
    if OUTSIDE_REGIONS in rest_s:
        rest_s[OUTSIDE_REGIONS] -= setup_s - setup_waiting_s
        waiting_s[OUTSIDE_REGIONS] -= setup_waiting_s
    return _mostly_in(rest_s) or _costliest_call(activity), _mostly_in(waiting_s)


def _mostly_in(seconds: Mapping[str, float]) -> str:
    name = max(seconds, key=seconds.__getitem__, default=OUTSIDE_REGIONS)
    return f", most of all in {name}" if name != OUTSIDE_REGIONS and seconds[name] > 0 else ""


def _costliest_call(activity: Figures) -> str:
    names = [name for name in activity["functions"] or () if name not in _SETUP_FUNCTIONS]
    return f"; the costliest call is {names[0]}" if names else ""


def _most_awaited(activity: Figures) -> str:
    seconds = activity["awaited_s"] or [0]
    return f", longest for rank {seconds.index(max(seconds))}" if any(seconds) else ""


def _threads(figures: Figures) -> Iterator[Finding]:
    if not (hybrid := figures["hybrid"]):
        return
    if not (additive := hybrid["additive"]):
        tree = hybrid["multiplicative"]
        loss = tree["mpi_parallel_efficiency"] - tree["parallel_efficiency"]
        yield Finding(loss, f"Threads idle outside MPI for {_percent(loss)} of their time", "pop")
        return
    serial = 1 - additive["serial_region_efficiency"]
    parallel = 1 - additive["openmp_region_efficiency"]
    text = f"Threads idle for {_percent(serial)} of their time, while one runs serial code"
    yield Finding(serial, text, "pop")
    text = f"Threads lose {_percent(parallel)} of their time inside parallel regions, to waiting"
    yield Finding(parallel, text, "pop")


def _devices(figures: Figures, logs: RunLogs, window: Window) -> Iterator[Finding]:
    tree = figures["devices"]
    if not tree or tree["load_balance"] is None:
        return
    busy = tree["orchestration_efficiency"]
    computing = busy * tree["communication_efficiency"]
    copying_s = {name: each["transfer_s"] or 0 for name, each in offloads(logs, window).items()}
    busiest = max(tree["devices"], key=lambda device: device["kernel_s"])
    yield Finding(
        1 - busy,
        f"Device orchestration {_percent(busy)}: even the busiest device has no work for "
        f"{(1 - busy) * figures['runtime_s']:.3g} s",
        "pop",
    )
    yield Finding(
        busy - computing,
        f"Device communication {_percent(tree['communication_efficiency'])}: copies that no kernel "
        f"hides take {(busy - computing) * figures['runtime_s']:.3g} s{_mostly_in(copying_s)}",
        "offloads",
    )
    yield Finding(
        computing - tree["parallel_efficiency"],
        f"Device load balance {_percent(tree['load_balance'])}: {busiest['device']} on "
        f"{busiest['node']} computes for {_times(1 / tree['load_balance'])} the mean",
        "pop",
    )


def _costly_kinds(logs: RunLogs, window: Window, kinds: list[str]) -> Iterator[Finding]:
    regions = flat_profile(logs, window)
    for kind in kinds:
        self_ns = {region.name: region.self_ns_by_kind.get(kind, 0) for region in regions}
        share = sum(self_ns.values()) / len(logs.ranks) / window.length_ns
        # Above 1, threads or tasks do it side by side, and it says nothing about lost time.
        if share <= 1:
            text = f"{_COSTLY_KINDS[kind]} {_percent(share)} of the time{_mostly_in(self_ns)}"
            yield Finding(share, text, "profile")
