"""What this machine can count and sample, for `pyxphi doctor`. Every event is tried for real."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pyxphi.counters import catalogue, identity, libpfm, papi, perf
from pyxphi.counters.perf_names import GENERIC_EVENTS
from pyxphi.counters.plan import plan_counting
from pyxphi.errors import UnavailableError
from pyxphi.profiler import _profiler, symbols

_SOFTWARE_EVENTS = ("task-clock", "page-faults", "context-switches")


@dataclass(frozen=True)
class Check:
    """What works of a subject, and for what does not, why and how to mend that."""

    subject: str
    found: str = ""
    reason: str = ""
    remedy: str = ""


@dataclass(frozen=True)
class Inventory(Check):
    """A check with the raw facts behind it, which only a bug report needs."""

    details: Mapping[str, Any] = field(default_factory=dict)


def survey_counters(named: Sequence[str], backend: str, sysfs: Path) -> list[Check]:
    groups = [name for name in catalogue.GROUPS if name != catalogue.DEFAULT_GROUP]
    checks = [
        _events(name, backend, sysfs)
        for name in dict.fromkeys([*_SOFTWARE_EVENTS, *groups, *named])
    ]
    return [*_merged(checks), _papi(), _libpfm(sysfs)]


def counter_facts(sysfs: Path) -> dict[str, Any]:
    """Returns what decides which events can be counted, as plain data."""
    return asdict(identity.identify(sysfs)) | {
        "name": identity.this_cpu(sysfs),
        "pmus": sorted(path.name for path in (sysfs / identity.PMU_FOLDER).glob("*")),
        "perf_event_paranoid": perf.paranoid_level(),
    }


def survey_sampling() -> list[Check]:
    try:
        perf.prove(GENERIC_EVENTS["cpu-clock"])
        clock = Check("CPU clock", "perf_event_open")
    except UnavailableError as error:
        clock = Check("CPU clock", "the kernel's tick only", error.reason, error.remedy)
    python = Check("Python lines", "read from the interpreter's frames")
    if not _profiler.can_read_python():
        python = Check(
            "Python lines",
            reason="this Python's frames cannot be read",
            remedy="use CPython 3.11 to 3.15 with its GIL, and allow process_vm_readv",
        )
    native = Check("native lines", reason="addr2line is not on the PATH", remedy="install binutils")
    if tool := symbols.line_tool():
        native = Check("native lines", f"{tool}, for code compiled with -g")
    return [clock, python, native]


def _events(name: str, backend: str, sysfs: Path) -> Check:
    events = plan_counting([name], backend=backend, sysfs=sysfs).events
    working = [event for event in events if not event.reason]
    found = f"through {working[0].backend}" if working else ""
    if working and name in catalogue.GROUPS:
        found = ", ".join(event.name for event in working)
    failed = next((event for event in events if event.reason), None)
    return Check(name, found, *((failed.reason, failed.remedy) if failed else ()))


def _merged(checks: list[Check]) -> list[Check]:
    subjects: dict[tuple[str, str, str], list[str]] = {}
    for check in checks:
        subjects.setdefault((check.found, check.reason, check.remedy), []).append(check.subject)
    return [Check(", ".join(names), *outcome) for outcome, names in subjects.items()]


def _papi() -> Check:
    try:
        found = f"version {papi.version()}"
    except UnavailableError as error:
        return Check("PAPI", "", f"{error.reason}; only its presets need it", error.remedy)
    try:
        papi.prove("PAPI_TOT_INS")
    except UnavailableError:
        return Check(
            "PAPI",
            found,
            "it counts no hardware event here, whatever papi_avail lists",
            "if the groups above work, this CPU needs a newer PAPI",
        )
    return Check("PAPI", found)


def _libpfm(sysfs: Path) -> Check:
    if libpfm.is_installed():
        return Check("libpfm4", f"native names; groups are those of {identity.this_cpu(sysfs)}")
    return Check(
        "libpfm4",
        reason="it is not installed; only native names outside the groups need it",
        remedy=f"install it (Debian: libpfm4), or name it in {libpfm.LIBRARY_VARIABLE}",
    )
