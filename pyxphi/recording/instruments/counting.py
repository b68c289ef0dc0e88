"""The instrument that counts events in regions and offloads, and samples them for the process."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pyxphi.log.tables.counters import HOST, PROCESS, CountedEvent
from pyxphi.notices import warn_once
from pyxphi.recording.context import Context
from pyxphi.recording.options import Options

if TYPE_CHECKING:
    from pyxphi.counters.plan import Plan

_DEFAULT = ("auto",)
_OFF = ("off",)


def requested_names(options: Options) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What to count everywhere, and what in offloads alone."""
    in_offloads = options.offload_counters
    # The default would compete with the named events for the CPU's few counters.
    if in_offloads == _OFF or (options.counters and in_offloads == _DEFAULT):
        in_offloads = ()
    return () if options.counters == _OFF else options.counters, in_offloads


def is_default_request(options: Options) -> bool:
    """Nobody named an event, so nobody is warned about one."""
    return requested_names(options) == ((), _DEFAULT)


class Counting:
    """The rank's other processes start and stop their counters by themselves."""

    def stop(self) -> None:
        from pyxphi.counters import _counting

        _counting.stop()


def start(context: Context) -> Counting | None:
    options = context.options
    everywhere, in_offloads = requested_names(options)
    if not everywhere and not in_offloads:
        return None
    from pyxphi.counters.plan import cache_line_bytes, plan_counting, table_attributes

    plan = plan_counting(everywhere, in_offloads, options.counter_backend, options.sysfs)
    context.journal.open_table(HOST)
    if plan.groups:
        _start_plan(context, plan)
    attributes = table_attributes(plan.events, plan.cpu, cache_line_bytes(options.sysfs))
    context.journal.describe(HOST.name, **attributes)
    warn_of_uncounted(context, plan.events)
    return Counting()


def _start_plan(context: Context, plan: "Plan") -> None:
    from pyxphi.counters import _counting

    events, is_default = plan.events[: _counting.MAX_EVENTS], is_default_request(context.options)
    if plan.counts_hardware or not is_default:
        context.journal.open_table(PROCESS)
    _counting.configure(
        plan.groups,
        slot_count=len(events),
        counted_in_regions=sum(1 << i for i, event in enumerate(events) if not event.offloads_only),
        period_ns=round(context.options.counter_period_ms * 1e6),
        is_default=is_default,
    )
    if context.role == "program":
        for group, status in zip(plan.groups, _counting.start(len(plan.groups)), strict=True):
            if status:
                plan.group_failed(group, status)


def warn_of_uncounted(context: Context, events: Iterable[CountedEvent], where: str = "") -> None:
    """Rank 0 speaks for the job. What only other ranks lack is in their logs and in the report."""
    if context.rank != 0 or is_default_request(context.options):
        return
    names_by_cause: dict[str, list[str]] = {}
    for event in events:
        if event.reason:
            cause = "; ".join(filter(None, (event.reason, event.remedy)))
            names_by_cause.setdefault(cause, []).append(printable(event.name))
    for cause, names in names_by_cause.items():
        message = f"cannot count {', '.join(names)}{where}: {cause}"
        warn_once(message, message)


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
