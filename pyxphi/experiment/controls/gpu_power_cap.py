"""`gpu_power_cap_w`: the power limit of each of the job's GPUs, through NVML or amdgpu's hwmon."""

from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.control import Control, Offer, range_text, require_within
from pyxphi.experiment.controls.nvidia_gpu import NvidiaGpu, own_uuids
from pyxphi.experiment.controls.sysfs_cap import UW_PER_W, SysfsCap
from pyxphi.experiment.controls.sysfs_files import read_number
from pyxphi.recording.options import Options
from pyxphi.sensors import pci_gpus, rocm_devices
from pyxphi.sensors.sensor import DeniedError

_MW_PER_W = 1000


def find(sysfs: Path) -> list[Control]:
    found: list[Control] = [AmdCap(sysfs, address) for address in _own_amd_addresses(sysfs)]
    try:
        found += [NvidiaCap(sysfs, uuid) for uuid in own_uuids(sysfs)]
    except DeniedError:
        raise
    except UnavailableError as error:
        if not found:
            reason = f"this process has no AMD GPU, and {error.reason}"
            raise UnavailableError(reason, error.remedy) from None
    return found


def _own_amd_addresses(sysfs: Path) -> list[str]:
    """Returns the boards that a recording would measure. An APU's cap includes its CPU."""
    options = Options(sysfs=sysfs)
    gpus = [gpu for gpu in pci_gpus.all_gpus(options) if gpu.driver == "amdgpu"]
    own = {it: p for it, p in rocm_devices.own_boards(gpus, options).items() if not it.gpu.is_apu}
    for board, parts in own.items():
        if set(board.parts) - set(parts):
            raise UnavailableError(
                f"this job has only a part of the board {board.gpu.address}, which has one cap",
                "ask for all its dies or partitions",
            )
    return [board.gpu.address for board in own]


class AmdCap(SysfsCap):
    method = "amdgpu"
    _remedy = "ask an administrator for write access to the GPUs' power1_cap in /sys/class/hwmon"

    def __init__(self, sysfs: Path, address: str) -> None:
        chips = {gpu.address: gpu.chip_folder for gpu in pci_gpus.all_gpus(Options(sysfs=sysfs))}
        folder = chips.get(address)
        if folder is None or not (highest_uw := read_number(folder / "power1_cap_max")):
            raise UnavailableError(
                f"hwmon shows no power cap of the GPU {address}",
                "use a GPU that has power1_cap, outside a virtual machine",
            )
        self.address = self.device = address
        self._folder, self._limits = folder, ["power1_cap"]
        self._range_w = (read_number(folder / "power1_cap_min") / UW_PER_W, highest_uw / UW_PER_W)


class NvidiaCap(NvidiaGpu):
    method = "nvml"

    def probe(self) -> Offer:
        return Offer(range_text(self._range_w()), self._denial())

    def save(self) -> int:
        return self._read("nvmlDeviceGetPowerManagementLimit")

    def apply(self, value: float) -> None:
        require_within(value, self._range_w(), self.device)
        self.restore(round(value * _MW_PER_W))

    def verify(self, value: float) -> float:
        # The enforced limit is the lowest of all, such as one from the node's controller.
        for limit_mw in (self.save(), self._read("nvmlDeviceGetEnforcedPowerLimit")):
            if limit_mw != round(value * _MW_PER_W):
                raise UnavailableError(
                    f"{self.device} is limited to {limit_mw / _MW_PER_W:g} W, not {value:g} W",
                    "ask an administrator what else sets its limit",
                )
        return value

    def restore(self, saved: int) -> None:
        if self.save() != saved:
            self._change("nvmlDeviceSetPowerManagementLimit", saved)

    def _range_w(self) -> tuple[float, float]:
        function = "nvmlDeviceGetPowerManagementLimitConstraints"
        lowest_mw, highest_mw = self._nvml.read(function, self._board, count=2)
        return lowest_mw / _MW_PER_W, highest_mw / _MW_PER_W
