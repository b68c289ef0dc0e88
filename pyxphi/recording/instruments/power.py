"""The instrument that samples power. Each sensor has one owner among the ranks of its node.

One rank owns all that belongs to the node as a whole. A GPU or a user's sensor may be known to only
some ranks, so each has an owner of its own. Any owner goes on until the node's last rank is done.
"""

import _thread
import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from pyxphi._process import SideThread
from pyxphi.log.tables import calibration
from pyxphi.log.tables.resources import GPU_PROCESS_NOTES
from pyxphi.notices import warn_once
from pyxphi.recording import provenance
from pyxphi.recording.job import sharing
from pyxphi.recording.job.sharing import Membership, Ownership
from pyxphi.sensors import back_ends, custom, model
from pyxphi.sensors.gpu_processes import GpuProcesses
from pyxphi.sensors.own_gpus import OwnGpus
from pyxphi.sensors.sampling import Sampling
from pyxphi.sensors.sensor import Sensor

if TYPE_CHECKING:
    from pyxphi.log.schema import Table
    from pyxphi.recording.context import Context

# A rank that is still running may be waiting for the owner, in MPI_Finalize for one. So the owner
# waits only this long, and then hands its sensors over.
WAIT_FOR_RANKS_S = 10.0
_HAND_OVER_LIMIT_S = 60.0  # the successor needs its GIL for that
# A review takes the GIL, and programs choose their GPUs early, so reviews grow rarer.
_FIRST_REVIEW_GAP_S, _LONGEST_REVIEW_GAP_S, _REVIEW_GAP_SHARE_OF_RUN = 0.2, 2.0, 0.01
_RING_BYTES = 128 << 10
_NODE, _CPU_TIME = "node", "cpu time"


def start(context: "Context") -> "Power | None":
    if "off" in context.options.power:
        return None
    power = Power(context)
    try:
        power.start()
    except BaseException:
        power.close()
        raise
    return power


class Power:
    def __init__(self, context: "Context") -> None:
        self._context = context
        self._options = context.options
        self._sampling = Sampling(context.options, self._open_table)
        self._gpus = OwnGpus(context.options)
        self._gpu_processes = GpuProcesses()
        self._roles: dict[str, Ownership | Membership] = {}
        self._sensors: dict[str, list[Sensor]] = {}  # of each claim but the node's
        self._cpu_time_reports = Ownership()
        self._problems: list[str] = []
        self._unsaid: list[str] = []
        self._unread: set[str] = set()
        self._has_calibrated_sensor = False
        self._lock = _thread.RLock()
        self._watcher: SideThread | None = None
        self._is_stopping = False
        self._start_s = time.monotonic()

    def start(self) -> None:
        for sensor in list(custom.added.values()):
            self._add_own_sensor(sensor)
        custom.listeners.append(self._add_own_sensor)
        self._claim(_NODE)
        if self._context.rank == 0 and isinstance(self._roles[_NODE], Membership):
            self._look_at_node()  # rank 0 alone warns
        self._review()
        self._note_complaints(self._gpus.findings)
        if self._context.size > 1 or self._gpus.may_change:
            self._watcher = SideThread("pyxphi-owners", self._review_in_background)
        self._sampling.take_fresh_readings()

    def stop(self) -> None:
        try:
            self._stop_watcher()
            self._review()
            if not self._context.failing:
                self._outlast_other_ranks()
            self._sampling.take_last_readings()
            self._describe_end()
            self._warn_of_unused_calibration()
        finally:
            self.close()

    def close(self) -> None:
        self._stop_watcher()
        self._sampling.stop()
        self._let_go()

    def after_fork(self) -> None:
        self._sampling.abandon()
        self._let_go()

    def _stop_watcher(self) -> None:
        self._is_stopping = True
        if self._watcher:
            self._watcher.wake()
            self._watcher.join(_HAND_OVER_LIMIT_S)
        self._watcher = None

    def _let_go(self) -> None:
        with contextlib.suppress(ValueError):
            custom.listeners.remove(self._add_own_sensor)
        for role in (*self._roles.values(), self._cpu_time_reports):
            role.close()

    def _add_own_sensor(self, sensor: Sensor) -> None:
        with self._lock:
            self._want(f"custom {sensor.description.name}", [sensor])
            if self._watcher:
                self._watcher.wake()

    def _want(self, key: str, sensors: list[Sensor]) -> None:
        if key not in self._sensors:
            self._sensors[key] = sensors
            self._note_calibrated(sensors)
            self._claim(key)

    def _review(self) -> None:
        """Follows a change of this rank's GPUs, and takes over from an owner that has left."""
        with self._lock:
            if self._gpus.look_again():
                self._context.journal.describe("/", power_devices=self._gpus.identities)
                if parts := self._gpus.parts:
                    self._context.journal.describe("/", power_device_parts=parts)
                for identity, sensors in self._gpus.sensors.items():
                    self._want(f"gpu {identity}", sensors)
            for key, role in list(self._roles.items()):
                if isinstance(role, Membership) and role.needs_new_claim():
                    self._claim(key)
                    role.close()
            self._note_gpu_processes()

    def _note_gpu_processes(self) -> None:
        sampled = self._sampling.readers
        uuids = sorted({each.device for each in sampled if each.family == "nvml" and each.device})
        for note in self._gpu_processes.new_notes(uuids, is_last_time=self._is_stopping):
            self._context.journal.append_note(GPU_PROCESS_NOTES, note)

    def _review_in_background(self) -> tuple[list[int], float | None] | None:
        """Returns the descriptors to wait for until the next review, and for how long at most."""
        if self._is_stopping:
            return None
        try:
            with self._lock:
                self._review()
                links = [role.connection for role in self._memberships()]
        except Exception as error:
            warn_once("power watcher", f"power: no longer following changes of owner: {error!r}")
            return None
        must_poll = self._gpus.may_change or None in links
        gap_s = _REVIEW_GAP_SHARE_OF_RUN * (time.monotonic() - self._start_s)
        gap_s = min(max(gap_s, _FIRST_REVIEW_GAP_S), _LONGEST_REVIEW_GAP_S)
        return [link.fileno() for link in links if link], gap_s if must_poll else None

    def _claim(self, key: str) -> None:
        is_alone = self._context.size == 1
        role = Ownership() if is_alone else sharing.claim(self._address(key), self._context.rank)
        self._roles[key] = role
        if isinstance(role, Membership):
            if key == _NODE and not sharing.report_cpu_time(self._address(_CPU_TIME)):
                self._sample_model()  # analysis adds it to the owner's
            return
        if key == _NODE:
            self._sample_node()
        else:
            self._sample(self._sensors[key])
        role.admit_members()

    def _address(self, key: str) -> bytes:
        return sharing.address_of(self._context.job_token, self._context.node, key)

    def _look_at_node(self) -> list[back_ends.Finding]:
        chosen = [each for each in back_ends.chosen(self._options) if not each.visibility]
        findings = back_ends.look(chosen, self._options)
        self._note_complaints(findings)
        self._note_calibrated(back_ends.sensors_of(findings))
        return findings

    def _sample_node(self) -> None:
        findings = self._look_at_node()
        # The user's own sensors have come through `_add_own_sensor`.
        built_in = (each for each in findings if each.back_end.name != "custom")
        self._sample(back_ends.sensors_of(built_in))
        if not self._sampling.measures_host():
            self._sample(back_ends.sensors_of(back_ends.stand_ins(findings, self._options)))
        if not model.is_wanted(self._options):
            return
        if self._context.size > 1:
            with contextlib.suppress(OSError):
                self._cpu_time_reports = Ownership(sharing.bind(self._address(_CPU_TIME)))
                self._cpu_time_reports.admit_members()
        self._sample_model()

    def _sample_model(self) -> None:
        is_measured = self._sampling.measures_host()
        sensor = model.sensor(self._options, is_measured, self._cpu_time_reports.fileno())
        if sensor.description not in self._sampling.readers:
            self._sample([sensor])

    def _sample(self, sensors: list[Sensor]) -> None:
        for sensor in sensors:
            attributes = sensor.description.as_attributes()
            with contextlib.suppress(OSError):  # analysis knows a file by this in any container
                attributes["inode"] = os.stat(sensor.description.origin).st_ino
            if found := self._calibration_of(sensor):
                attributes[calibration.ATTRIBUTE] = asdict(found)
                self._has_calibrated_sensor = True
            if not self._sampling.has_name_of(sensor):
                self._context.journal.describe(sensor.table.name, **attributes)
        for problem in self._sampling.start(sensors):
            self._note(problem)
            self._unsaid.append(problem)
        if self._context.rank == 0:
            self._say_problems()

    def _calibration_of(self, sensor: Sensor) -> calibration.Calibration | None:
        file = self._options.calibration
        return file.find(sensor.description, provenance.cpu_model()) if file else None

    def _note_calibrated(self, sensors: list[Sensor]) -> None:
        """Rank 0 alone warns, so it must also know of the sensors that other ranks read."""
        self._has_calibrated_sensor |= any(map(self._calibration_of, sensors))

    def _warn_of_unused_calibration(self) -> None:
        """Warns at the end, since a program may add sensors and choose GPUs while it runs."""
        file = self._options.calibration
        if file and not self._has_calibrated_sensor and self._context.rank == 0:
            warn_once(
                "calibration",
                f"power: {file} has a response for no sensor of {self._context.node}, and was not "
                "used there; run `pyxphi calibrate` on a node of this kind",
            )

    def _open_table(self, table: "Table") -> str:
        return self._context.journal.open_table(table, ring_bytes=_RING_BYTES).table.name

    def _note_complaints(self, findings: list[back_ends.Finding]) -> None:
        for complaint in map(str, back_ends.complaints(findings, self._options)):
            self._note(complaint)
            if self._context.rank == 0:
                warn_once(complaint, f"power: {complaint}")
        self._note_unread([each.back_end.title for each in findings if each.hides_accelerators])

    def _note_unread(self, accelerators: list[str]) -> None:
        if accelerators:
            self._unread.update(accelerators)
            self._context.journal.describe("/", power_unread=sorted(self._unread))

    def _note(self, problem: str) -> None:
        if problem not in self._problems:
            self._problems.append(problem)
            self._context.journal.describe("/", power_problems=self._problems)

    def _say_problems(self) -> None:
        """Only for rank 0's node, as all nodes would say the same. The report has them all."""
        if self._unsaid:
            more = f" (and {len(self._unsaid) - 1} more)" * (len(self._unsaid) > 1)
            warn_once(self._unsaid[0], f"power: {self._unsaid[0]}{more}")
        self._unsaid.clear()

    def _memberships(self) -> Iterator[Membership]:
        return (role for role in self._roles.values() if isinstance(role, Membership))

    def _outlast_other_ranks(self) -> None:
        for membership in self._memberships():
            membership.say_finished()
        owned = [role for role in self._roles.values() if isinstance(role, Ownership)]
        deadline_s = time.monotonic() + WAIT_FOR_RANKS_S
        node = self._roles[_NODE]
        if self._sampling.readers and isinstance(node, Membership):
            node.wait_for_owner(deadline_s)
        still_needed = [role for role in owned if not role.wait_for_members(deadline_s)]
        for role in still_needed:
            role.offer_to_members()
        for role in still_needed:
            role.wait_for_members(deadline_s + _HAND_OVER_LIMIT_S)

    def _describe_end(self) -> None:
        if self._gpus.uses_unread_cuda:
            self._context.journal.describe("/", power_unread_cuda=True)
        node = self._roles[_NODE]
        if isinstance(node, Ownership):
            ranks = sorted({self._context.rank, *node.member_ranks})
            is_renumbered_by_mpi = self._context.journal.file.rank != self._context.rank
            if not is_renumbered_by_mpi:
                self._context.journal.describe("/", power_node_ranks=ranks)
            if 0 in ranks:
                self._say_problems()
