"""One rank of a running job: all that is kept of it from one look to the next."""

import math
import time
from pathlib import Path

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.clocks import Clock
from pyxphi.analysis.device_work import DeviceTrack, record_count
from pyxphi.analysis.energy.lacks import listed_devices
from pyxphi.analysis.figure import Unavailable
from pyxphi.analysis.live.places import Place, State, places_of
from pyxphi.analysis.live.power_rows import PowerRows
from pyxphi.analysis.live.profile import LastMinute, Stretch
from pyxphi.analysis.mpi.open_calls import OpenCall, OpenCalls
from pyxphi.analysis.mpi.trace import function_names, why_untraced
from pyxphi.analysis.rank import AlignedRank
from pyxphi.analysis.samples.stacks import FunctionNames, Stacks
from pyxphi.log.contents import DamagedLogError, RankLog, Rows, reading
from pyxphi.log.follower import Follower
from pyxphi.log.journal_tail import JournalTail
from pyxphi.log.tables.clock import CLOCK_OFFSETS
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_OPEN_CALLS, MPI_THREADS, Action
from pyxphi.log.tables.offload import LABELS, OPENMP_NAMES, TRACKS
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS, PAUSES
from pyxphi.log.tables.samples import GROUP, HITS

SILENT_AFTER_S = 5.0
# Of a table, one look reads at most this many rows over all ranks, but this many of each.
_MOST_ROWS, _FEWEST_ROWS = 1 << 22, 1 << 12
_MOST_SAMPLED_RANKS = 8
_MOST_OPEN_CALLS = 1024
# A call that ends just as it is seen under way may be among the rows of the look before.
_REPEATED_CALLS = 64
_PAUSED = Place(True, "(recording is paused)", None, None, 0.0)


class RankWatch:
    """Its times are on the rank's own clock."""

    log: RankLog  # from the first look on

    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        self.state = State.SILENT
        self.now_ns = 0  # its last known moment, which may be after its program has ended
        self.places: list[Place] = []
        self.still_s = 0.0  # since any thread began or ended a region or a call
        self.untraced: Unavailable | None = None
        self.devices: list[DeviceTrack] = []
        self.clock_offsets = np.empty(0, CLOCK_OFFSETS.fields)
        self.power_rows = PowerRows()
        self._follower = Follower(folder, number)
        self._is_done = False
        self._calls = OpenCalls()
        self._system_ids: dict[int, int] = {}  # by a thread's number in the MPI trace
        self._stacks: Stacks | None = None
        self._device_counts: object = None
        self._heartbeat_ns: int | None = None
        self._beat_s, self._first_look_s = -math.inf, time.monotonic()  # on this machine's clock
        self._moved_ns = 0
        self._paused_ns: int | None = None

    @property
    def age_s(self) -> float:
        """How old the data is: by the two wall clocks, or since it last changed if longer."""
        offset_ns = self.log.attrs("clock").get("wall_minus_monotonic_ns", math.inf)
        by_wall_s = time.time() - (self.now_ns + offset_ns) / NS_PER_S
        unchanged_s = time.monotonic() - max(self._beat_s, self._first_look_s)
        return float(max(by_wall_s, unchanged_s))

    def look(self, regions: LastMinute, samples: LastMinute, names_in: FunctionNames) -> None:
        """Reads what is new, and adds it to the job's profiles."""
        if self._is_done:
            return
        try:
            self._look(regions, samples, names_in)
        except DamagedLogError:
            self._look(regions, samples, names_in)  # the journal may just have become HDF5
        self._is_done = self._follower.is_final

    def _look(self, regions: LastMinute, samples: LastMinute, names_in: FunctionNames) -> None:
        with self._follower.advanced() as log, reading(log.path):
            if self._follower.is_final:
                self._stacks = None  # the finished log names its native functions itself
            self.log, rank = log, AlignedRank(log, self.number, Clock(), "")
            self.state = self._state_of(rank)
            self.power_rows.extend(self._follower, log)
            if "rank" not in log.attrs() or self.state is State.HIDDEN:
                return
            if log.length(CLOCK_OFFSETS.name) > len(self.clock_offsets):
                self.clock_offsets = log.read(CLOCK_OFFSETS.name)
            self._follow_devices(rank)
            size = int(log.attrs()["size"])
            most_rows = max(_MOST_ROWS // max(size, 16), _FEWEST_ROWS)
            start_ns = max(self.now_ns, rank.begin_ns)
            open_events = self._follow_regions(rank, start_ns, most_rows, regions)
            self._follow_calls(rank, most_rows)
            if log.length(HITS.name) and not self.number % math.ceil(size / _MOST_SAMPLED_RANKS):
                self._follow_samples(rank, start_ns, samples, names_in)
            self._follow_pauses()
            self._find_places(rank, open_events)

    def _state_of(self, rank: AlignedRank) -> State:
        log = rank.log
        if rank.is_complete:
            return State.FAILED if log.attrs().get("failure") else State.FINISHED
        if not isinstance(log, JournalTail):
            return State.KILLED
        if not log.heartbeat_ns and "unreachable_ring_folder" in log.attrs():
            return State.HIDDEN
        now_s = time.monotonic()
        if self._heartbeat_ns not in (None, log.heartbeat_ns):
            self._beat_s = now_s
        self._heartbeat_ns = log.heartbeat_ns
        return State.RUNNING if now_s - self._beat_s < SILENT_AFTER_S else State.SILENT

    def _follow_regions(
        self, rank: AlignedRank, start_ns: int, most_rows: int, regions: LastMinute
    ) -> Rows:
        """Returns the regions that are open."""
        events, _, skipped = self._follower.take(EVENTS, most_rows)
        last_end_ns = int(events["end_ns"].max(initial=0))
        if isinstance(rank.log, JournalTail):
            self.now_ns = max(self.now_ns, rank.log.heartbeat_ns, last_end_ns)
            in_lanes = newest = rank.log.lane_events(self.now_ns)
        else:
            self.now_ns, in_lanes, newest, last_end_ns = rank.end_ns, events[:0], events, 0
        is_open = newest["flags"] & EVENT_OPEN != 0
        stamps_ns = np.where(is_open, newest["start_ns"], newest["end_ns"])
        self._moved_ns = max(self._moved_ns, last_end_ns, int(stamps_ns.max(initial=rank.begin_ns)))
        read_from_ns = max(start_ns, int(events["end_ns"][0])) if skipped else start_ns
        stretch = Stretch(self.number, rank.begin_ns, start_ns, read_from_ns, self.now_ns)
        regions.add_regions(stretch, rank.log.paths, events, in_lanes)
        return np.asarray(newest[is_open])

    def _follow_calls(self, rank: AlignedRank, most_rows: int) -> None:
        self.untraced = why_untraced(rank)
        if self.untraced is not None:
            self._calls = OpenCalls()
            return
        self._system_ids.update(self._follower.take(MPI_THREADS, _MOST_OPEN_CALLS).rows.tolist())
        seen = self._follower.take(MPI_OPEN_CALLS, _MOST_OPEN_CALLS).rows
        calls, _, skipped = self._follower.take(MPI_CALLS, most_rows, _REPEATED_CALLS)
        self._calls.add(function_names(rank), seen, calls, max(-skipped, 0), skipped > 0)
        ends_ns = calls["end_ns"][calls["action"] != Action.POLL]
        self._moved_ns = int(ends_ns.max(initial=self._moved_ns))

    def _follow_samples(
        self, rank: AlignedRank, start_ns: int, samples: LastMinute, names_in: FunctionNames
    ) -> None:
        hits, _, skipped = self._follower.take(HITS, _MOST_ROWS // 256)
        self._stacks = self._stacks or Stacks(rank)
        self._stacks.read_more()
        if not rank.log.attrs(GROUP).get("has_symbols", True):
            self._stacks.name_functions(hits, names_in)
        if skipped:
            start_ns = max(start_ns, int(hits["time_ns"][0]))
        stretch = Stretch(self.number, rank.begin_ns, start_ns, start_ns, self.now_ns)
        samples.add_samples(stretch, self._stacks, hits)

    def _follow_devices(self, rank: AlignedRank) -> None:
        log = rank.log
        notes = len(log.notes(TRACKS)), len(log.notes(LABELS)), log.length(OPENMP_NAMES.name)
        counts = notes, bool(record_count(rank)), log.attrs().get("power_unread_cuda")
        if counts != self._device_counts:
            self._device_counts, self.devices = counts, list(listed_devices(rank).values())

    def _find_places(self, rank: AlignedRank, open_events: Rows) -> None:
        calls = self._by_lane(self._calls.at(self.now_ns))
        if self.state is State.KILLED:  # its log ends with its program, and not with a final wait
            late = {n: it for n, it in calls.items() if it.start_ns > self.now_ns}
            calls |= {n: it._replace(may_be_longer=True) for n, it in late.items()}
        moved_ns = max([self._moved_ns, *(call.start_ns for call in calls.values())])
        places = places_of(rank.log.paths, open_events, calls, moved_ns, self.now_ns)
        # A worker may pause by itself. A rank that is paused as a whole records no MPI calls.
        last_call_ns = max((call.start_ns for call in calls.values()), default=0)
        if self._paused_ns is not None and last_call_ns < self._paused_ns:
            places, moved_ns = [_PAUSED], self.now_ns  # nothing shows whether it moves
        self.still_s = max(self.now_ns - moved_ns, 0) / NS_PER_S
        self.places = [] if rank.is_complete else places

    def _by_lane(self, calls: dict[int, OpenCall]) -> dict[int, OpenCall]:
        """Numbers the calls' threads as regions do. One that has no lane gets a negative number."""
        threads = enumerate(self.log.threads if calls.keys() - {0} else ())
        lanes = {thread.system_id: lane for lane, thread in threads if lane and not thread.is_task}
        return {lanes.get(self._system_ids.get(n, -1), -n): call for n, call in calls.items()}

    def _follow_pauses(self) -> None:
        for time_ns, is_paused in self._follower.take(PAUSES, 1).rows.tolist():
            self._paused_ns = time_ns if is_paused else None
            self._moved_ns = max(self._moved_ns, time_ns)
