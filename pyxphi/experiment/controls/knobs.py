"""The knobs of a plan's [controls] table, and the ways in which each can be set."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pyxphi.experiment.controls import cpu_frequency, gpu_clock, gpu_power_cap, host_power_cap
from pyxphi.experiment.controls.control import Control, SlurmControl

HOST_FREQUENCY = "host_frequency_ghz"
# The variables that decide which GPUs are a process's own.
GPU_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
)


class SlurmOption(NamedTuple):
    flag: str
    argument: str  # with a place for the request
    variable: str  # stands for the flag in every srun that inherits it
    on_every_step: bool  # the command's steps need it too, or Slurm gives them its default
    find: Callable[[Path], list[SlurmControl]]


class Knob(NamedTuple):
    noun: str
    unit: str
    scope: str  # "host" or "accelerator", as for a sensor
    find: Callable[[Path], list[Control]]  # from sysfs; raises if there is nothing to set
    slurm: SlurmOption | None = None


# A range, because limits also work under intel_pstate, and because they outlast the governor that
# a site's CpuFreqDef gives to the command's own steps.
_CPU_FREQ = SlurmOption(
    "--cpu-freq", "{0}-{0}:Performance", "SLURM_CPU_FREQ_REQ", False, cpu_frequency.find_for_slurm
)
# Without a memory clock, Slurm may set nothing.
_GPU_FREQ = SlurmOption(
    "--gpu-freq", "{0},memory=high", "SLURM_GPU_FREQ", True, gpu_clock.find_for_slurm
)
KNOBS = {
    HOST_FREQUENCY: Knob("frequency", "GHz", "host", cpu_frequency.find, _CPU_FREQ),
    "host_power_cap_w": Knob("host power cap", "W", "host", host_power_cap.find),
    "gpu_power_cap_w": Knob("GPU power cap", "W", "accelerator", gpu_power_cap.find),
    "gpu_clock_mhz": Knob("GPU clock", "MHz", "accelerator", gpu_clock.find, _GPU_FREQ),
}
CONTROLS: dict[type[Control], Knob] = {
    cpu_frequency.CpuFrequency: KNOBS[HOST_FREQUENCY],
    host_power_cap.PackageCap: KNOBS["host_power_cap_w"],
    gpu_power_cap.AmdCap: KNOBS["gpu_power_cap_w"],
    gpu_power_cap.NvidiaCap: KNOBS["gpu_power_cap_w"],
    gpu_clock.ApplicationClock: KNOBS["gpu_clock_mhz"],
    gpu_clock.LockedClock: KNOBS["gpu_clock_mhz"],
}


class Setting(NamedTuple):
    """A knob at a value. In JSON it is a list."""

    name: str
    value: float
    slurm_request: int | None = None  # None where the sweep sets it itself

    @property
    def knob(self) -> Knob:
        return KNOBS[self.name]

    @property
    def slurm(self) -> SlurmOption | None:
        """The option through which Slurm sets it, if Slurm does."""
        return self.knob.slurm if self.slurm_request else None

    @property
    def slurm_argument(self) -> str:
        assert self.slurm
        return self.slurm.argument.format(self.slurm_request)
