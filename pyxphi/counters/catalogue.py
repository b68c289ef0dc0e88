"""Which events play each role on each CPU, and the named groups that are built from roles.

CPUs go by the names of libpfm4's PMUs, and native events by its names. Their encodings are kept
here, so that the groups work where libpfm4 is not installed.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pyxphi.counters.perf_names import RAW, PerfEvent, plain_name
from pyxphi.log.tables.counters import Role

GENERIC_CPU = "generic"
DEFAULT_GROUP = "auto"


class Term(NamedTuple):
    """An event's part in a role. A generic event has no `config`."""

    name: str
    config: int | None = None
    weight: int = 1


Recipes = Mapping[Role, tuple[Term, ...]]

GROUPS: dict[str, tuple[Role, ...]] = {
    "ipc": ("cycles", "instructions"),
    "memory": ("cycles", "llc_misses", "l1_misses", "loads", "stores"),
    "flops": ("flops",),
    "branches": ("branches", "branch_misses"),
    "stalls": ("cycles", "stalled_cycles"),
    "vector": ("vector_elements", "vector_instructions"),
    DEFAULT_GROUP: ("cycles", "instructions", "llc_misses", "cpu_time_ns"),
}
_KNC_DEFAULT: tuple[Role, ...] = ("cycles", "llc_misses", "vector_elements", "vector_instructions")


def _floating_point(*terms: Term) -> Recipes:
    """The weights are the elements of one instruction. Intel counts a fused one twice."""
    instructions = tuple(term._replace(weight=1) for term in terms)
    return {"flops": terms, "vector_elements": terms, "vector_instructions": instructions}


_GENERIC: Recipes = {
    "cycles": (Term("cycles"),),
    "instructions": (Term("instructions"),),
    "llc_misses": (Term("LLC-load-misses"),),
    "l1_misses": (Term("L1-dcache-load-misses"),),
    "branches": (Term("branch-instructions"),),
    "branch_misses": (Term("branch-misses"),),
    "stalled_cycles": (Term("stalled-cycles-backend"),),
    "cpu_time_ns": (Term("task-clock"),),
}
# Only on Intel does `cache-misses` mean the last level. Unlike a load event, it sees prefetches.
_INTEL: Recipes = {**_GENERIC, "llc_misses": (Term("cache-misses"),)}
_HASWELL: Recipes = {
    **_INTEL,
    "l1_misses": (Term("L1D:REPLACEMENT", 0x151),),
    "loads": (Term("MEM_UOPS_RETIRED:ALL_LOADS", 0x81D0),),
    "stores": (Term("MEM_UOPS_RETIRED:ALL_STORES", 0x82D0),),
    "stalled_cycles": (Term("CYCLE_ACTIVITY:CYCLES_NO_EXECUTE", 0x40004A3),),
}
_IVY_BRIDGE: Recipes = {
    **_HASWELL,
    "cycles": (Term("CPU_CLK_UNHALTED:THREAD_P", 0x3C),),
    "llc_misses": (Term("MEM_LOAD_UOPS_RETIRED:L3_MISS", 0x20D1),),
    **_floating_point(
        Term("FP_COMP_OPS_EXE:SSE_SCALAR_DOUBLE", 0x8010, 1),
        Term("FP_COMP_OPS_EXE:SSE_FP_SCALAR_SINGLE", 0x2010, 1),
        Term("FP_COMP_OPS_EXE:SSE_FP_PACKED_DOUBLE", 0x1010, 2),
        Term("FP_COMP_OPS_EXE:SSE_PACKED_SINGLE", 0x4010, 4),
        Term("SIMD_FP_256:PACKED_DOUBLE", 0x211, 4),
        Term("SIMD_FP_256:PACKED_SINGLE", 0x111, 8),
    ),
}
_SANDY_BRIDGE: Recipes = {
    **_IVY_BRIDGE,
    "llc_misses": (Term("MEM_LOAD_UOPS_MISC_RETIRED:LLC_MISS", 0x2D4),),
    "stalled_cycles": (Term("CYCLE_ACTIVITY:CYCLES_NO_DISPATCH", 0x40004A3),),
}
_UP_TO_AVX2 = (
    Term("FP_ARITH_INST_RETIRED:SCALAR_DOUBLE", 0x1C7, 1),
    Term("FP_ARITH_INST_RETIRED:SCALAR_SINGLE", 0x2C7, 1),
    Term("FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE", 0x4C7, 2),
    Term("FP_ARITH_INST_RETIRED:128B_PACKED_SINGLE", 0x8C7, 4),
    Term("FP_ARITH_INST_RETIRED:256B_PACKED_DOUBLE", 0x10C7, 4),
    Term("FP_ARITH_INST_RETIRED:256B_PACKED_SINGLE", 0x20C7, 8),
)
_BROADWELL: Recipes = {
    **_HASWELL,
    "stalled_cycles": (Term("CYCLE_ACTIVITY:STALLS_TOTAL", 0x40004A3),),
    **_floating_point(*_UP_TO_AVX2),
}
_SKYLAKE: Recipes = {
    **_BROADWELL,
    "loads": (Term("MEM_INST_RETIRED:ALL_LOADS", 0x81D0),),
    "stores": (Term("MEM_INST_RETIRED:ALL_STORES", 0x82D0),),
}
_AVX512: Recipes = {
    **_SKYLAKE,
    **_floating_point(
        *_UP_TO_AVX2,
        Term("FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE", 0x40C7, 8),
        Term("FP_ARITH_INST_RETIRED:512B_PACKED_SINGLE", 0x80C7, 16),
    ),
}
_KNIGHTS_CORNER: Recipes = {
    "cycles": (Term("CPU_CLK_UNHALTED", 0x2A),),
    "instructions": (Term("INSTRUCTIONS_EXECUTED", 0x16),),
    "llc_misses": (Term("L2_DATA_READ_MISS_MEM_FILL", 0x10F6),),
    "l1_misses": (Term("DATA_READ_MISS_OR_WRITE_MISS", 0x29),),
    "loads": (Term("DATA_READ", 0x0),),
    "stores": (Term("DATA_WRITE", 0x1),),
    "branches": (Term("branch-instructions"),),
    "branch_misses": (Term("BRANCHES_MISPREDICTED", 0x2B),),
    "vector_elements": (Term("VPU_ELEMENTS_ACTIVE", 0x2018),),
    "vector_instructions": (Term("VPU_INSTRUCTIONS_EXECUTED", 0x2016),),
    "cpu_time_ns": (Term("task-clock"),),
}


def _zen(memory_fills: Term, flops_config: int) -> Recipes:
    return {
        **_GENERIC,
        "llc_misses": (memory_fills,),
        "loads": (Term("LS_DISPATCH:LD_DISPATCH", 0x129),),
        "stores": (Term("LS_DISPATCH:STORE_DISPATCH", 0x229),),
        "flops": (Term("RETIRED_SSE_AVX_FLOPS:ANY", flops_config),),
    }


CPUS: dict[str, Recipes] = {
    GENERIC_CPU: _GENERIC,
    "intel": _INTEL,
    **dict.fromkeys(("snb", "snb_ep"), _SANDY_BRIDGE),
    **dict.fromkeys(("ivb", "ivb_ep"), _IVY_BRIDGE),
    **dict.fromkeys(("hsw", "hsw_ep"), _HASWELL),
    **dict.fromkeys(("bdw", "bdw_ep"), _BROADWELL),
    "skl": _SKYLAKE,
    **dict.fromkeys(("skx", "clx", "icl", "icx", "spr"), _AVX512),
    "knc": _KNIGHTS_CORNER,
    "amd64_fam17h_zen2": _zen(
        Term("DATA_CACHE_REFILLS_FROM_SYSTEM:LS_MABRESP_LCL_DRAM:LS_MABRESP_RMT_DRAM", 0x4843),
        0xF03,
    ),
    "amd64_fam19h_zen3": _zen(
        Term("ANY_DATA_CACHE_FILLS_FROM_SYSTEM:MEM_IO_LCL:MEM_IO_RMT", 0x4844), 0xF03
    ),
    "amd64_fam19h_zen4": _zen(
        Term("ANY_DATA_CACHE_FILLS_FROM_SYSTEM:DRAM_IO_NEAR:DRAM_IO_FAR", 0x4844), 0x1F03
    ),
}

_INTEL_MODELS = {
    "snb": (42,),
    "snb_ep": (45,),
    "ivb": (58,),
    "ivb_ep": (62,),
    "hsw": (60, 69, 70),
    "hsw_ep": (63,),
    "bdw": (61, 71),
    "bdw_ep": (79, 86),
    "skl": (78, 94, 142, 158, 165, 166),
    "skx": (85,),
    "icl": (125, 126, 140, 141, 167),
    "icx": (106, 108),
    "spr": (143, 207),
}

# Other events that a user may name and that play a role alone, in `plain_name`'s spelling.
_STAND_INS: dict[Role, tuple[str, ...]] = {
    "cycles": ("cycles", "cpu-clk-unhalted", "cpu-clk-unhalted:thread-p", "unhalted-core-cycles"),
    "instructions": ("instructions", "instructions-retired", "inst-retired:any-p"),
    "llc_misses": (
        "papi-l3-tcm",
        "llc-misses",
        "longest-lat-cache:miss",
        "llc-load-misses",
        "mem-load-uops-retired:l3-miss",
        "mem-load-retired:l3-miss",
    ),
    "l1_misses": ("papi-l1-dcm", "l1-dcache-load-misses"),
    "loads": ("papi-ld-ins",),
    "stores": ("papi-sr-ins",),
    "branches": ("branch-instructions",),
    "branch_misses": ("branch-misses", "papi-br-msp"),
    "stalled_cycles": ("papi-res-stl", "stalled-cycles-backend"),
    "flops": ("papi-fp-ops", "papi-dp-ops"),
    "cpu_time_ns": ("task-clock", "cpu-clock"),
}


def this_cpu() -> str:
    """libpfm4's `LIBPFM_FORCE_PMU` overrides what the kernel says, as it does for libpfm4."""
    forced = os.environ.get("LIBPFM_FORCE_PMU", "").partition(",")[0].lower()
    if forced:
        return forced if forced in CPUS else GENERIC_CPU
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as file:
            return cpu_from_cpuinfo(file.read(512))
    except OSError:
        return GENERIC_CPU


def cpu_from_cpuinfo(text: str) -> str:
    found = re.search(r"vendor_id\s*: (\w+)\s+cpu family\s*: (\d+)\s+model\s*: (\d+)", text)
    vendor, family, model = (found[1], int(found[2]), int(found[3])) if found else ("", 0, 0)
    if vendor == "GenuineIntel":
        known = (cpu for cpu, models in _INTEL_MODELS.items() if family == 6 and model in models)
        return "knc" if family == 11 else next(known, "intel")
    if (vendor, family) == ("AuthenticAMD", 0x17) and model >= 0x30:
        return "amd64_fam17h_zen2"
    if (vendor, family) == ("AuthenticAMD", 0x19):
        is_zen3 = model < 0x10 or 0x20 <= model < 0x60
        return "amd64_fam19h_zen3" if is_zen3 else "amd64_fam19h_zen4"
    return GENERIC_CPU


def expand_groups(names: Iterable[str], cpu: str) -> list[str]:
    """Replace each group by its events. One that has none on this CPU keeps its own name."""
    events: list[str] = []
    for name in names:
        is_knc_default = (name.lower(), cpu) == (DEFAULT_GROUP, "knc")
        roles = _KNC_DEFAULT if is_knc_default else GROUPS.get(name.lower(), ())
        members = [term.name for role in roles for term in CPUS[cpu].get(role, ())]
        is_possible = any(role in CPUS[cpu] for role in roles if role != "cycles")
        events += members if is_possible else [name]
    return list(dict.fromkeys(events))


def catalogued_event(name: str, cpu: str) -> PerfEvent | None:
    for terms in CPUS[cpu].values():
        for term in terms:
            if term.config is not None and term.name == name.upper().replace(".", ":"):
                return PerfEvent(RAW, term.config)
    return None


def roles_of(counted_names: Iterable[str], cpu: str) -> dict[str, dict[str, int]]:
    """{role: {event: weight}} for the roles that these events fill, each in one way only."""
    asked_as = {plain_name(name): name for name in reversed(list(counted_names))}
    roles: dict[str, dict[str, int]] = {}
    for role in dict.fromkeys([*CPUS[cpu], *_STAND_INS]):
        ways = [{plain_name(term.name): term.weight for term in CPUS[cpu].get(role, ())}]
        ways += [{name: 1} for name in _STAND_INS.get(role, ())]
        for way in ways:
            if way and way.keys() <= asked_as.keys():
                roles[role] = {asked_as[name]: weight for name, weight in way.items()}
                break
    return roles
