"""What opens a run's page: the main figures, and what each rests on."""

from collections.abc import Mapping
from typing import Any

from pyxphi.report.wording import figure, left_out, percent, some

Figures = Mapping[str, Any]
Card = tuple[str, str, str]  # a label, a value and a note

_MOST_NAMED_SENSORS = 6
_MOST_NOTES = 6


def cards(summary: Figures) -> list[Card]:
    time_notes = [
        "" if summary["region"] is None else f"inside {summary['region']}",
        "" if summary["complete"] else "as far as the logs go",
    ]
    if summary["region"] is None and summary["mpi_setup_s"]:
        time_notes.append(f"without {figure(summary['mpi_setup_s'], 2)} s to set MPI up")
    found = [
        ("Time", f"{figure(summary['window_s'])} s", ", ".join(filter(None, time_notes))),
        *_energy_cards(summary["energy"], summary["window_s"]),
    ]
    if summary["ranks"] > 1 and (efficiency := summary["pop"]["parallel_efficiency"]) is not None:
        found.append(("Parallel efficiency", f"{percent(efficiency)} %", "of the MPI ranks"))
    if summary["atoms_per_us"]:
        found.append(("Atoms per µs", figure(summary["atoms_per_us"]), "in the main loop"))
    return found


def _energy_cards(energy: Figures, window_s: float) -> list[Card]:
    if energy["total_j"] is None:
        return [("Energy", "unavailable", energy["reason"])]
    label = energy["source"] + ", partial" * (not energy["complete"])
    parts = f"covers {energy['covers']}"
    if energy["host_j"] is not None and energy["accelerator_j"] is not None:
        host = f"{figure(energy['host_j'])} J" + " (modelled)" * (energy["source"] == "modelled")
        parts += f": host {host}, accelerators {figure(energy['accelerator_j'])} J"
    found = [(f"Energy ({label})", f"{figure(energy['total_j'])} J", parts)]
    if window_s and energy["complete"]:
        found.append((f"Mean power ({label})", f"{figure(energy['total_j'] / window_s)} W", ""))
    return found


def sources(summary: Figures, missing: list[str]) -> dict[str, list[str]]:
    """What was measured, modelled and missing, and what else bears on the energy."""
    energy, pop = summary["energy"], summary["pop"]
    alignment = summary["alignment"]["error_s"]
    found: dict[str, list[str]] = {"measured": ["time"], "modelled": [], "missing": missing}
    if alignment:
        found["measured"] = [f"time, on clocks aligned within {figure(1e6 * alignment, 2)} µs"]
    for source in ("measured", "modelled"):
        if names := _sensor_names(energy, source):
            found[source].append(f"power ({names})")
    measured = {
        "MPI calls": summary["mpi"]["functions"],
        "device time": any(
            each["device_s"] and each["devices"] != ["host"]
            for each in summary["offloads"].values()
        ),
        "the machine's ceilings": summary["roofline"]["ceilings"],
        "samples of source lines": summary["samples"]["samples"],
    }
    found["measured"] += [what for what, is_there in measured.items() if is_there]
    if summary["ranks"] > 1 and pop["ideal_runtime_s"] is not None:
        found["modelled"].append(
            "serialisation and transfer efficiency, by replay on an ideal network"
        )
    return found


def energy_notes(energy: Figures) -> list[str]:
    notes: list[str] = energy["notes"]
    return notes[:_MOST_NOTES] + left_out(
        len(notes) - _MOST_NOTES, "notes", "report --show sensors"
    )


def _sensor_names(energy: Figures, source: str) -> str:
    sensors = [it for it in energy["sensors"] if it["counted"] and it["energy_j"] is not None]
    key = "name" if source == "measured" else "method"
    names = list(dict.fromkeys(it[key] for it in sensors if it["source"] == source))
    return some(names, _MOST_NAMED_SENSORS)
