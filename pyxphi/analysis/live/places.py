"""Where each rank's threads are now, and which ranks are in the same place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.mpi.open_calls import OpenCall
from pyxphi.log.contents import CallPaths, Rows

_STANDING_S = 1.0


class State(Enum):
    """What a rank's files show of it."""

    RUNNING = "running"  # its heartbeat was seen to advance
    SILENT = "silent"  # it was killed or suspended, or its files are late
    HIDDEN = "hidden"  # its rings are on its own node
    KILLED = "killed"
    FAILED = "failed"
    FINISHED = "finished"


class Place(NamedTuple):
    """Where a thread was at its rank's last known moment."""

    is_main_thread: bool
    region: str | None  # the innermost
    region_s: float | None
    call: OpenCall | None
    still_s: float  # in the call, or else since the rank last began or ended a region or a call


@dataclass(frozen=True)
class Group:
    """Ranks that are in one place. The times are the shortest among them."""

    ranks: list[int]
    state: State
    place: Place | None  # None for ranks that have ended by themselves, or are hidden


def places_of(
    paths: CallPaths, open_events: Rows, calls: dict[int, OpenCall], moved_ns: int, now_ns: int
) -> list[Place]:
    """Returns the main thread's place, and then the others'. `calls` are by lane."""

    def since_s(time_ns: int) -> float:
        return max(now_ns - time_ns, 0) / NS_PER_S

    def place(is_main: bool, region: tuple[int, int] | None, call: OpenCall | None) -> Place:
        name, region_s = (paths.name[region[0]], since_s(region[1])) if region else (None, None)
        return Place(is_main, name, region_s, call, since_s(call.start_ns if call else moved_ns))

    # A path comes after its parent, so a thread's highest is its innermost.
    rows = sorted(open_events.tolist(), key=lambda row: row[2])
    innermost = {thread: (path, start_ns) for start_ns, _, path, thread, _ in rows}
    lanes = dict.fromkeys((0, *innermost, *calls))
    return [place(lane == 0, innermost.get(lane), calls.get(lane)) for lane in lanes]


def grouped(ranks: Iterable[tuple[int, State, Sequence[Place]]]) -> list[Group]:
    """Groups ranks by place. Those that stand still or have ended come first, the rarest on top."""
    members: dict[object, list[tuple[int, State, Place | None]]] = defaultdict(list)
    for number, state, places in ranks:
        for place in places:
            members[state, _identity(place)].append((number, state, place))
        if not places:
            members[state].append((number, state, None))
    return sorted(map(_merged, members.values()), key=_prominence)


def _identity(place: Place) -> object:
    call = place.call and (place.call.function, place.call.may_have_ended)
    return place.is_main_thread, place.region, call, place.still_s >= _STANDING_S


def _merged(members: list[tuple[int, State, Place | None]]) -> Group:
    ranks, state = sorted({number for number, _, _ in members}), members[0][1]
    if not (places := [place for _, _, place in members if place]):
        return Group(ranks, state, None)
    shortest = min(places, key=lambda place: place.still_s)
    return Group(
        ranks, state, shortest._replace(region_s=min(_region_times_s(places), default=None))
    )


def _region_times_s(places: list[Place]) -> Iterator[float]:
    return (place.region_s for place in places if place.region_s is not None)


def _prominence(group: Group) -> tuple[bool, bool, int, int]:
    place, count = group.place, len(group.ranks)
    is_moving = bool(place and group.state is State.RUNNING and place.still_s < _STANDING_S)
    is_side_thread = bool(place and not place.is_main_thread and not place.call)
    return is_side_thread, is_moving, -count if is_moving else count, group.ranks[0]
