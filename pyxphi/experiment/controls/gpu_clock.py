"""`gpu_clock_mhz`: the graphics clock of each of the job's NVIDIA GPUs.

Application clocks come first, since they can be saved and read back, and are what Slurm sets.
NVIDIA has deprecated them, so a GPU without them gets a locked clock. NVML cannot read a lock:
only the clock of the moment shows it, and an earlier lock cannot be saved.
"""

import time
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.control import Control, Offer, SlurmControl
from pyxphi.experiment.controls.nvidia_gpu import NvidiaGpu, own_uuids
from pyxphi.sensors.nvml_library import CallError

_GRAPHICS, _MEMORY = 0, 2  # nvmlClockType_t
_IDLE, _POWER_OR_HEAT = 0x1, 0xEC  # among the reasons that NVML gives for a low clock
# The clock and its reasons are read one after the other, so they can disagree for a moment.
_LOOKS, _LOOK_PERIOD_S = 3, 0.05


def find(sysfs: Path) -> list[Control]:
    return [_best_control(sysfs, uuid) for uuid in _own_uuids(sysfs)]


def find_for_slurm(sysfs: Path) -> list[SlurmControl]:
    return [_SlurmClock(sysfs, uuid) for uuid in _own_uuids(sysfs)]


def _own_uuids(sysfs: Path) -> list[str]:
    try:
        return own_uuids(sysfs)
    except UnavailableError as error:
        raise UnavailableError(f"it needs NVIDIA GPUs, and {error.reason}", error.remedy) from None


def _best_control(sysfs: Path, uuid: str) -> Control:
    control = ApplicationClock(sysfs, uuid)
    try:
        control.save()
    except CallError:
        return LockedClock(sysfs, uuid)
    return control


class _Clock(NvidiaGpu):
    _excuses: int  # the reasons for which the clock may be below its setting
    _was_refused = False  # then nothing has changed, and nothing may be reset

    def probe(self) -> Offer:
        steps = self._steps_mhz()
        return Offer(f"{len(steps)} steps from {steps[0]} to {steps[-1]} MHz", self._denial())

    def apply(self, value: float) -> None:
        try:
            self._set(self.request_for(value))
        except UnavailableError:
            self._was_refused = True
            raise

    def request_for(self, value: float) -> int:
        steps = self._steps_mhz()
        if value not in steps:
            nearest = [mhz for mhz in steps if mhz < value][-1:]
            nearest += [mhz for mhz in steps if mhz > value][:1]
            raise UnavailableError(
                f"{self.device} does not offer {value:g} MHz",
                f"choose one of its {self.probe().values}, such as "
                + " or ".join(map(str, nearest)),
            )
        return int(value)

    def verify(self, value: float) -> float:
        for _ in range(_LOOKS):
            mhz = self._read("nvmlDeviceGetClockInfo", _GRAPHICS)
            if mhz == value or (mhz < value and self._reasons() & self._excuses):
                return value
            time.sleep(_LOOK_PERIOD_S)
        raise UnavailableError(
            f"{self.device} runs at {mhz} MHz instead of {value:g} MHz",
            "ask an administrator what else sets its clock",
        )

    def _set(self, mhz: int) -> None:
        raise NotImplementedError

    def _steps_mhz(self) -> list[int]:
        memory_mhz = max(self._nvml.read_list("nvmlDeviceGetSupportedMemoryClocks", self._board))
        function = "nvmlDeviceGetSupportedGraphicsClocks"
        return sorted(self._nvml.read_list(function, self._board, memory_mhz))

    def _reasons(self) -> int:
        try:
            return self._read("nvmlDeviceGetCurrentClocksEventReasons")
        except CallError:  # older drivers know only its former name
            return self._read("nvmlDeviceGetCurrentClocksThrottleReasons")


class ApplicationClock(_Clock):
    method = "application-clocks"
    _excuses = _IDLE | _POWER_OR_HEAT

    def save(self) -> list[int]:
        return [self._read("nvmlDeviceGetApplicationsClock", it) for it in (_MEMORY, _GRAPHICS)]

    def verify(self, value: float) -> float:
        if (mhz := self.save()[1]) != value:
            raise UnavailableError(
                f"{self.device} reads back {mhz} MHz instead of {value:g} MHz",
                "ask an administrator what sets its clock; Slurm can only with AutoDetect=nvml",
            )
        return super().verify(value)  # a lock overrides an application clock

    def restore(self, saved: list[int]) -> None:
        if not self._was_refused or self.save() != saved:
            self._change("nvmlDeviceResetApplicationsClocks")  # which alone lets it boost again
            if self.save() != saved:
                self._change("nvmlDeviceSetApplicationsClocks", *saved)

    def _set(self, mhz: int) -> None:
        self._change("nvmlDeviceSetApplicationsClocks", self.save()[0], mhz)


class LockedClock(_Clock):
    method = "locked-clocks"
    _excuses = _POWER_OR_HEAT  # a lock holds on an idle GPU too

    def save(self) -> None:
        """Saves nothing, since NVML does not tell whether there is a lock."""

    def restore(self, saved: None) -> None:
        if not self._was_refused:
            self._change("nvmlDeviceResetGpuLockedClocks")

    def _set(self, mhz: int) -> None:
        self._change("nvmlDeviceSetGpuLockedClocks", mhz, mhz)


class _SlurmClock(ApplicationClock):
    """Slurm resets the clock as each step ends, so later checks pass over a GPU without work."""

    _was_set = False

    def verify(self, value: float) -> float:
        try:
            super().verify(value)
        except UnavailableError:
            if not self._was_set or self._nvml.compute_processes(self.address) != {}:
                raise
        self._was_set = True
        return value
