"""Decides which back end counts each event that was asked for, or why none does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyxphi.counters import _counting, catalogue, papi, perf
from pyxphi.counters.groups import Group, Scope
from pyxphi.counters.perf_names import (
    GENERIC_EVENTS,
    SOFTWARE,
    PerfEvent,
    generic_event,
    happens_in_kernel,
    plain_name,
)
from pyxphi.errors import UnavailableError
from pyxphi.log.tables.counters import CountedEvent

_LINE_SIZE_FILE = "devices/system/cpu/cpu0/cache/index0/coherency_line_size"


@dataclass
class Plan:
    """An event's place in `events` is its slot in the groups."""

    cpu: str
    events: list[CountedEvent]
    groups: list[Group]

    def give_up(self, slot: int, error: UnavailableError) -> None:
        self.events[slot] = replace(
            self.events[slot], backend="", reason=error.reason, remedy=error.remedy
        )

    def group_failed(self, group: Group, status: int) -> None:
        error = (
            papi.explain(status)
            if group.papi_names
            else perf.explain(-status, group.perf_events[0])
        )
        for slot in group.slots:
            self.give_up(slot, error)

    @property
    def counts_hardware(self) -> bool:
        return any(
            group.papi_names or group.perf_events[0].type != SOFTWARE for group in self.groups
        )


def table_attributes(events: Sequence[CountedEvent], cpu: str, line_bytes: int) -> dict[str, Any]:
    return {
        "cpu": cpu,
        "events": [vars(event) for event in events],
        "roles": catalogue.roles_of((event.name for event in events if not event.reason), cpu),
        "cache_line_bytes": line_bytes,
    }


def cache_line_bytes(sysfs: Path) -> int:
    try:
        return int((sysfs / _LINE_SIZE_FILE).read_text()) or 64
    except (OSError, ValueError):
        return 64


def plan_counting(
    names: Sequence[str],
    offload_names: Sequence[str] = (),
    backend: str = "auto",
    sysfs: Path = Path("/sys"),
) -> Plan:
    cpu = catalogue.this_cpu()
    everywhere = catalogue.expand_groups(names, cpu)
    events = [
        CountedEvent(name, offloads_only=name not in everywhere)
        for name in dict.fromkeys(everywhere + catalogue.expand_groups(offload_names, cpu))
    ]
    plan = Plan(cpu, events, [])
    pmu_types = perf.hybrid_pmu_types(sysfs)
    by_perf: list[tuple[int, list[PerfEvent]]] = []
    by_papi: dict[int, papi.PapiEvent] = {}
    for slot, event in enumerate(events):
        try:
            if slot >= _counting.MAX_EVENTS:
                raise UnavailableError(f"one run counts at most {_counting.MAX_EVENTS} events")
            proven = _prove(event.name, cpu, backend, pmu_types)
        except UnavailableError as error:
            plan.give_up(slot, error)
            continue
        if isinstance(proven, list):
            by_perf.append((slot, proven))
        else:
            by_papi[slot] = proven
        events[slot] = replace(event, backend="perf" if isinstance(proven, list) else "papi")
    plan.groups += perf.pack(by_perf)
    _add_papi_groups(plan, by_papi)
    return plan


def _prove(
    name: str, cpu: str, backend: str, pmu_types: list[int]
) -> list[PerfEvent] | papi.PapiEvent:
    """perf comes first: it reads a group in one call and tells how long each event ran."""
    if backend == "papi":
        return papi.prove(_name_for_papi(name))
    try:
        variants = perf.on_each_core_kind(perf.encode(name, cpu), pmu_types)
    except perf.UnknownEventError as unknown:
        is_papi_name = name.upper().startswith("PAPI_") or ":::" in name
        if backend == "perf" and is_papi_name:
            raise UnavailableError("only PAPI knows it", "leave counter_backend at auto") from None
        if backend == "perf":
            raise
        try:
            return papi.prove(name)
        except UnavailableError as error:
            raise (error if is_papi_name else unknown) from None
    for variant in variants:
        perf.prove(variant)
    return variants


def _name_for_papi(name: str) -> str:
    event = generic_event(name)
    if event is None or name.upper().startswith("PAPI_") or plain_name(name) not in GENERIC_EVENTS:
        return name
    return f"perf::{plain_name(name).upper()}" + (":u=1:k=1" if happens_in_kernel(event) else "")


def _add_papi_groups(plan: Plan, members: dict[int, papi.PapiEvent]) -> None:
    """Without a PMU, PAPI counts software events but cannot follow other threads.

    perf then counts all threads, and the first one again with a minus sign, to leave that to PAPI.
    """
    on_other_threads = {}
    for slot in [slot for slot, event in members.items() if event.scope == Scope.ONCE]:
        try:
            on_other_threads[slot] = [perf.encode(plan.events[slot].name, plan.cpu)]
        except UnavailableError:
            del members[slot]
            reason = "PAPI cannot follow this program's threads here"
            plan.give_up(slot, UnavailableError(reason, "name the event as perf does"))
    groups, left_out = papi.pack(members)
    for slot, error in left_out.items():
        plan.give_up(slot, error)
        on_other_threads.pop(slot, None)
    for slot in [slot for group in groups if group.papi_multiplexes for slot in group.slots]:
        plan.events[slot] = replace(plan.events[slot], scaled_by_backend=True)
    for group in perf.pack(list(on_other_threads.items())):
        groups += [group, replace(group, scope=Scope.ONCE_NEGATED)]
    plan.groups += groups
