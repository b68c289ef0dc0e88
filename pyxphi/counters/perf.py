"""The perf_event_open back end: encodes names, tries them, and packs them into groups."""

import errno
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyxphi.counters import _counting, catalogue, libpfm
from pyxphi.counters.groups import Group
from pyxphi.counters.identity import PMU_FOLDER
from pyxphi.counters.perf_names import (
    CACHE,
    GENERIC_EVENTS,
    HARDWARE,
    SOFTWARE,
    PerfEvent,
    generic_event,
)
from pyxphi.errors import UnavailableError

_NOT_SUPPORTED = (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.EINVAL)
_ALWAYS_HAPPEN = (GENERIC_EVENTS["cycles"], GENERIC_EVENTS["instructions"])


class UnknownEventError(UnavailableError):
    """The name could not be encoded, so the kernel was never asked."""


def encode(name: str, cpu: str, use_libpfm: bool = True) -> PerfEvent:
    catalogue.require_known(name, cpu)
    event = generic_event(name) or catalogue.catalogued_event(name, cpu)
    event = event or (libpfm.native_event(name) if use_libpfm and "\0" not in name else None)
    if event is not None:
        return event
    import difflib

    nearest = difflib.get_close_matches(name.lower(), [*GENERIC_EVENTS, *catalogue.GROUPS], 1, 0.75)
    if nearest:
        remedy = f"did you mean {nearest[0]}?"
    elif libpfm.is_installed() or not use_libpfm:
        remedy = "check the name with `papi_native_avail` or `showevtinfo`, or give it raw: r412e"
    else:
        remedy = "native names need libpfm4 (Debian: libpfm4) or PAPI; or give it raw: r412e"
    raise UnknownEventError("no such event is known on this CPU", remedy)


def hybrid_pmu_types(sysfs: Path) -> list[int]:
    """The PMU of each kind of core, on a CPU that has several kinds; else nothing."""
    try:
        folders = sorted(path.parent for path in (sysfs / PMU_FOLDER).glob("*/cpus"))
        types = [int((folder / "type").read_text()) for folder in folders]
    except (OSError, ValueError):
        return []
    return types if len(types) > 1 else []


def on_each_core_kind(event: PerfEvent, pmu_types: list[int]) -> list[PerfEvent]:
    if event.type not in (HARDWARE, CACHE) or not pmu_types:
        return [event]
    return [replace(event, config=event.config | pmu_type << 32) for pmu_type in pmu_types]


def prove(event: PerfEvent) -> None:
    """Raise unless the event really counts: lists of events promise more than machines keep."""
    try:
        (count,), running_ns = _counting.try_perf_group([event])
    except OSError as error:
        raise explain(error.errno or 0, event) from None
    if event in _ALWAYS_HAPPEN and running_ns and not count:
        raise UnavailableError(
            "the counter opens but stays at 0", "ask for the hypervisor to pass the PMU through"
        )


def pack(members: list[tuple[int, list[PerfEvent]]]) -> list[Group]:
    """Group (slot, its event on each kind of core) as tightly as the hardware allows.

    A group is read in one call and is multiplexed as one, so ratios within it stay true.
    """
    groups: list[Group] = []
    for slot, variants in members:
        for kind, event in enumerate(variants):
            for index, group in enumerate(groups):
                events = (*group.perf_events, event)
                if group.repeats_enabled_time == (kind > 0) and _fit_together(events):
                    groups[index] = replace(group, slots=(*group.slots, slot), perf_events=events)
                    break
            else:
                groups.append(Group((slot,), (event,), repeats_enabled_time=kind > 0))
    return groups


def _fit_together(events: tuple[PerfEvent, ...]) -> bool:
    # Software events would be multiplexed along with any hardware event in their group.
    kinds = {(event.type == SOFTWARE, _core_kind(event)) for event in events}
    return len(kinds) == 1 and runs(events)


def runs(events: Sequence[PerfEvent]) -> bool:
    """Tells whether a group gets onto the CPU now.

    One that needs the counter of a pinned event, such as the NMI watchdog, opens but never runs.
    """
    try:
        return _counting.try_perf_group(events)[1] > 0
    except OSError:
        return False


def _core_kind(event: PerfEvent) -> int:
    return event.config >> 32 if event.type in (HARDWARE, CACHE) else 0


def paranoid_level() -> int | None:
    try:
        return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    except (OSError, ValueError):
        return None


def explain(error_number: int, event: PerfEvent) -> UnavailableError:
    if error_number in (errno.EACCES, errno.EPERM):
        return explain_refusal(paranoid_level(), event.counts_kernel)
    if error_number == errno.ENOSYS:
        return UnavailableError(
            "this kernel or sandbox has no perf_event_open", "use a kernel with CONFIG_PERF_EVENTS"
        )
    if error_number == errno.EMFILE:
        return UnavailableError(
            "it needs a file descriptor for each thread, and too few are free",
            "raise the limit with `ulimit -n`, or count fewer events",
        )
    if error_number not in _NOT_SUPPORTED:
        return UnavailableError(f"perf_event_open failed: {os.strerror(error_number)}")
    if event.type == SOFTWARE or _has_hardware_counters():
        return UnavailableError(
            "this CPU or kernel does not count this event", "`pyxphi doctor` lists what does"
        )
    return UnavailableError(
        "this machine has no hardware counters, like most virtual machines",
        "run on bare metal, or ask for a virtual PMU (KVM: -cpu host,pmu=on)",
    )


def explain_on_device(error_number: int, event: PerfEvent) -> UnavailableError:
    """A device's kernel has settings of its own, which cannot be read from here."""
    if error_number in (errno.EACCES, errno.EPERM):
        return UnavailableError(
            "the device's kernel forbids it",
            f"ask for `sysctl kernel.perf_event_paranoid={1 if event.counts_kernel else 2}` there",
        )
    if error_number in _NOT_SUPPORTED:
        return UnavailableError("the device has no such counter", "run `perf list` on the device")
    return UnavailableError(f"perf_event_open failed on the device: {os.strerror(error_number)}")


def explain_refusal(level: int | None, counts_kernel: bool) -> UnavailableError:
    needed = 1 if counts_kernel else 2
    if level is not None and level > needed:
        what = "events in the kernel" if counts_kernel else "all counting"
        return UnavailableError(
            f"kernel.perf_event_paranoid is {level}, which forbids {what}",
            f"ask an administrator for `sysctl kernel.perf_event_paranoid={needed}`",
        )
    return UnavailableError(
        "a container or security policy forbids perf_event_open",
        "ask for the capability CAP_PERFMON (Docker: --cap-add PERFMON)",
    )


def _has_hardware_counters() -> bool:
    try:
        _counting.try_perf_group([GENERIC_EVENTS["cycles"]])
    except OSError:
        return False
    return True
