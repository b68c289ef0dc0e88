"""What a run was, and what a reader must know before trusting its figures."""

from typing import Any

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S, flat_profile
from pyxphi.analysis.window import Window, window_of
from pyxphi.log.tables.regions import EVENTS, PAUSES

_MOST_LISTED_RANKS = 8
RATE_REGION = "loop"


def dropped_rows(logs: RunLogs) -> dict[str, int]:
    """By table, summed over ranks; only tables that lost something."""
    dropped: dict[str, int] = {}
    for rank in logs.ranks:
        for table in rank.log.tables():
            if count := rank.log.dropped_rows(table):
                dropped[table] = dropped.get(table, 0) + count
    return dropped


def user_metadata(logs: RunLogs) -> dict[str, Any]:
    """Where ranks differ, the lowest rank's value."""
    merged: dict[str, Any] = {}
    for rank in reversed(logs.ranks):
        merged.update(rank.log.attrs("metadata"))
    return merged


def atoms_per_us(logs: RunLogs) -> float | None:
    """For a run that declares `atom_steps` and finishes its `loop` region on every rank."""
    atom_steps = user_metadata(logs).get("atom_steps")
    if not isinstance(atom_steps, int | float) or not logs.complete or _failures(logs):
        return None
    for region in flat_profile(logs, window_of(logs)):
        if region.name == RATE_REGION and region.total_ns and not region.open_calls:
            return atom_steps / (float(region.total_ns_by_rank.mean()) / 1000)
    return None


def instrumenting_cost_s(logs: RunLogs, window: Window) -> float | None:
    """Calls, summed over ranks, times what an empty region cost on the machine that ran."""
    costs_ns = [rank.log.attrs().get("region_cost_ns") for rank in logs.ranks]
    if None in costs_ns:
        return None
    calls = sum(region.calls for region in flat_profile(logs, window))
    return calls * sum(map(float, costs_ns)) / len(costs_ns) / NS_PER_S  # type: ignore[arg-type]


def caveats(logs: RunLogs) -> list[str]:
    """Whole sentences, the gravest first."""
    found = [f"{problem}." for problem in logs.problems]
    if len(logs.ranks) < logs.size:
        found.append(f"The figures cover {len(logs.ranks)} of {logs.size} ranks.")
    if cut := [rank.number for rank in logs.ranks if not rank.log.attrs().get("complete")]:
        found.append(
            f"The run was killed or is still running ({list_ranks(cut)}); open regions are "
            "counted up to the last known moment."
        )
    found += [
        f"The program failed on {list_ranks(ranks)}: {failure}."
        for failure, ranks in _failures(logs).items()
    ]
    if problem := logs.ranks[0].log.attrs().get("launch_problem"):
        found.append(f"Wrong launcher: {problem}.")
    found += [
        f"{count:,} {'regions' if table == EVENTS.name else f'rows of /{table}'} were dropped, "
        "so figures that rest on them are too low."
        for table, count in dropped_rows(logs).items()
    ]
    if any(rank.log.length(PAUSES.name) for rank in logs.ranks):
        found.append("Recording was paused; regions that began meanwhile are left out.")
    if logs.alignment.error_ns is None:
        found.append("Nodes are aligned by their wall clocks, with no known error bound.")
    elif logs.alignment.method == "first exchange":
        found.append("Clocks were compared only at the start, so their drift is not corrected.")
    return found


def list_ranks(numbers: list[int]) -> str:
    if len(numbers) > _MOST_LISTED_RANKS:
        return f"{len(numbers)} ranks"
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _failures(logs: RunLogs) -> dict[str, list[int]]:
    failures: dict[str, list[int]] = {}
    for rank in logs.ranks:
        if failure := rank.log.attrs().get("failure"):
            failures.setdefault(failure, []).append(rank.number)
    return failures


def provenance(logs: RunLogs) -> dict[str, str]:
    """How the run was made, in words. What differs between ranks is listed."""

    def distinct(attribute: str) -> str:
        values = dict.fromkeys(str(rank.log.attrs().get(attribute, "")) for rank in logs.ranks)
        listed = [value for value in values if value]
        more = len(listed) - _MOST_LISTED_RANKS
        return ", ".join(listed[:_MOST_LISTED_RANKS]) + (f" and {more} more" if more > 0 else "")

    def pairs(values: dict[str, Any]) -> str:
        return ", ".join(
            f"{key}={value}" for key, value in values.items() if value not in (None, [])
        )

    first, alignment = logs.ranks[0].log.attrs(), logs.alignment
    error = f", within {alignment.error_ns / 1000:.3g} µs" if alignment.error_ns else ""
    facts = {
        "command": distinct("command"),
        "folder": first.get("working_folder", ""),
        "started": first.get("started", ""),
        "nodes": distinct("node"),
        "CPU": distinct("cpu"),
        "system": distinct("system"),
        "MPI": distinct("mpi_library"),
        "pyxphi": distinct("pyxphi_version"),
        "Python": distinct("python_version"),
        "packages": pairs(first.get("package_versions", {})),
        "alignment": alignment.method + error,
        "options": pairs(first.get("options", {})),
        "environment": pairs(first.get("environment", {})),
        "metadata": pairs(user_metadata(logs)),
    }
    return {name: text for name, text in facts.items() if text}
