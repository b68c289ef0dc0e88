"""The events that a rank set out to count, and the roles that they play."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pyxphi.analysis.figure import Figure, Unavailable, total
from pyxphi.analysis.logs import AlignedRank
from pyxphi.log.tables.counters import REGION_TABLES, CountedEvent, Role, Side

SIDES: tuple[Side, ...] = ("host", "device")
NOT_COUNTED = Unavailable("it was not counted there", "see report --show counters")

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class EventSet:
    events: tuple[CountedEvent, ...] = ()
    roles: Mapping[Role, Mapping[str, float]] = field(default_factory=dict)
    cache_line_bytes: int = 64

    def weights(self, role: Role) -> dict[int, float]:
        """Returns the weight in a role of each of its events, by index; none if not counted."""
        index_of = {event.name: index for index, event in enumerate(self.events)}
        return {index_of[name]: weight for name, weight in self.roles.get(role, {}).items()}


def event_set(rank: AlignedRank, side: Side = "host") -> EventSet:
    table = REGION_TABLES[side].name
    attrs = rank.log.attrs(table) if rank.log.has(table) else {}
    # A reason of the whole table is one against each of its events.
    refusal = {key: attrs[key] for key in ("reason", "remedy") if key in attrs}
    events = tuple(CountedEvent(**{**event, **refusal}) for event in attrs.get("events", ()))
    return EventSet(events, attrs.get("roles") or {}, int(attrs.get("cache_line_bytes", 64)))


def merged_counts(by_rank: Sequence[Mapping[_Key, Figure]]) -> dict[_Key, Figure]:
    """Sums counts over ranks. One that a rank lacks is unavailable."""
    keys = dict.fromkeys(key for counts in by_rank for key in counts)
    return {key: total(counts.get(key, NOT_COUNTED) for counts in by_rank) for key in keys}
