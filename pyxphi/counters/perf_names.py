"""The events that the kernel names on every CPU, in the spellings of perf, libpfm4 and PAPI."""

import re
from dataclasses import dataclass, replace

HARDWARE, SOFTWARE, CACHE, RAW = 0, 1, 3, 4


@dataclass(frozen=True)
class PerfEvent:
    type: int
    config: int
    config1: int = 0
    config2: int = 0
    counts_user: bool = True
    counts_kernel: bool = False


_HARDWARE_NAMES = (
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
)
_SOFTWARE_NAMES = (
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
)
_CACHES = ("l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node")
_ACCESSES = (("loads", "load"), ("stores", "store"), ("prefetches", "prefetch"))

GENERIC_EVENTS = {
    **{name: PerfEvent(HARDWARE, config) for config, name in enumerate(_HARDWARE_NAMES)},
    **{name: PerfEvent(SOFTWARE, config) for config, name in enumerate(_SOFTWARE_NAMES)},
    **{
        f"{cache}-{name}": PerfEvent(CACHE, cache_id | access_id << 8 | is_miss << 16)
        for cache_id, cache in enumerate(_CACHES)
        for access_id, (plural, singular) in enumerate(_ACCESSES)
        for is_miss, name in enumerate((plural, f"{singular}-misses"))
    },
}

_ALIASES = {
    "cpu-cycles": "cycles",
    "ref-cpu-cycles": "ref-cycles",
    "branches": "branch-instructions",
    "faults": "page-faults",
    "page-faults-min": "minor-faults",
    "page-faults-maj": "major-faults",
    "cs": "context-switches",
    "migrations": "cpu-migrations",
    # Presets that mean the same on every CPU, and so need no PAPI.
    "papi-tot-cyc": "cycles",
    "papi-tot-ins": "instructions",
    "papi-ref-cyc": "ref-cycles",
    "papi-br-ins": "branch-instructions",
}
_PREFIX = re.compile(r"^(perf::)?(perf-count-[hs]w-)?")
_MODIFIER = re.compile(r"[uk]{1,2}|[uk]=[01]")
_RAW_NAME = re.compile(r"r(0x)?([0-9a-f]{1,16})")


def happens_in_kernel(event: PerfEvent) -> bool:
    """Counted in user mode alone, these two would read 0 for ever."""
    names = ("context-switches", "cpu-migrations")
    return event.type == SOFTWARE and any(event.config == GENERIC_EVENTS[n].config for n in names)


def plain_name(name: str) -> str:
    """One spelling for the names of an event: lower case, hyphens, no PMU and no `:u`."""
    plain = _PREFIX.sub("", name.lower().replace("_", "-"))
    if ":::" not in plain:
        plain = plain.rpartition("::")[2].replace(".", ":")
    plain = plain.removesuffix(":u").removesuffix(":u=1")
    return _ALIASES.get(plain, plain)


def generic_event(name: str) -> PerfEvent | None:
    """A generic or raw (`r412e`) event, with the modifiers `u` and `k`. None for other names."""
    base, *modifiers = _PREFIX.sub("", name.lower().replace("_", "-")).split(":")
    raw = _RAW_NAME.fullmatch(base)
    event = PerfEvent(RAW, int(raw[2], 16)) if raw else GENERIC_EVENTS.get(_ALIASES.get(base, base))
    if event is None or not all(_MODIFIER.fullmatch(modifier) for modifier in modifiers):
        return None
    modes = "".join(modifier for modifier in modifiers if not modifier.endswith("=0")) or "u"
    return replace(
        event, counts_user="u" in modes, counts_kernel="k" in modes or happens_in_kernel(event)
    )
