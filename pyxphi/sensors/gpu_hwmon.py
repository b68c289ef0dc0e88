"""AMD and Intel GPUs, through hwmon."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.power import Description
from pyxphi.sensors import hwmon, sysfs, visible_gpus
from pyxphi.sensors.sensor import NoOwnGpuError, Sensor, Settings

_AMD_FILTER = "ROCR_VISIBLE_DEVICES"
_HIP_FILTERS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_INTEL_FILTER = "ZE_AFFINITY_MASK"
_INTEL_HIERARCHY = "ZE_FLAT_DEVICE_HIERARCHY"


@dataclass(frozen=True)
class _Gpu:
    driver: str
    folder: Path

    @property
    def device_folder(self) -> Path:
        return (self.folder / "device").resolve()

    @property
    def address(self) -> str:
        """On the PCI bus; a container that hides it leaves the chip's number."""
        name = self.device_folder.name
        return self.folder.name if name == "device" else name

    @property
    def render_nodes(self) -> list[str]:
        return [path.name for path in sysfs.entries(self.device_folder / "drm", r"renderD[0-9]+")]


def find(settings: Settings) -> list[Sensor]:
    # The chips of single tiles, `i915_gt0` and so on, lie inside their device and are left unread.
    gpus = [_Gpu(*chip) for chip in hwmon.chips(settings, "amdgpu|i915|xe")]
    if not any(map(_describe, gpus)):
        raise UnavailableError(
            f"{settings.sysfs / 'class' / 'hwmon'} has no amdgpu, i915 or xe power sensor",
            "run on a node with an AMD or Intel GPU",
        )
    gpus = sorted((gpu for gpu in gpus if _may_open(gpu, settings)), key=lambda gpu: gpu.address)
    own = [
        *_own_amd([gpu for gpu in gpus if gpu.driver == "amdgpu"], settings),
        *_own_intel([gpu for gpu in gpus if gpu.driver != "amdgpu"]),
    ]
    found = [description for gpu in own if (description := _describe(gpu))]
    if not found:
        raise NoOwnGpuError(
            "this process may use none of the node's AMD or Intel GPUs",
            f"ask the batch system for one, and see {_AMD_FILTER} and {_INTEL_FILTER}",
        )
    return hwmon.readable_sensors(found)


def visibility() -> object:
    """Changes whenever `find` might give other GPUs."""
    return [os.environ.get(name) for name in (_AMD_FILTER, *_HIP_FILTERS, _INTEL_FILTER)]


def _describe(gpu: _Gpu) -> Description | None:
    name = sysfs.table_name(f"{gpu.driver}-{gpu.address.removeprefix('0000:')}")
    is_amd = gpu.driver == "amdgpu"
    # xe's first counter is the card, and its second the chip on it.
    files = ("power1_average", "power1_input") if is_amd else ("energy1_input", "energy2_input")
    path = next((gpu.folder / file for file in files if (gpu.folder / file).exists()), None)
    if path is None:
        return None
    describe = hwmon.power_meter if is_amd else hwmon.energy_counter
    description = replace(describe(name, gpu.driver, "accelerator", path), device=gpu.address)
    if _is_apu(gpu):
        return replace(description, family="apu", covers="cpu")
    return description


def _is_apu(gpu: _Gpu) -> bool:
    """Only an APU has a northbridge voltage or a slow power limit. Its figure includes its CPU."""
    labels = {sysfs.text_of(path) for path in sysfs.entries(gpu.folder, r"(in|power)\d+_label")}
    return bool(labels & {"vddnb", "slowPPT"})


def _may_open(gpu: _Gpu, settings: Settings) -> bool:
    """A batch system hides other jobs' GPUs by their device files; sysfs still shows them all."""
    device_files = [settings.sysfs.parent / "dev" / "dri" / name for name in gpu.render_nodes]
    if not device_files or not device_files[0].parent.exists():
        return True
    return any(os.access(path, os.R_OK | os.W_OK) for path in device_files)


def _own_amd(gpus: list[_Gpu], settings: Settings) -> list[_Gpu]:
    gpus = _in_rocm_order(gpus, settings)
    hip_filter = next((os.environ[name] for name in _HIP_FILTERS if name in os.environ), None)
    filters = [os.environ.get(_AMD_FILTER), hip_filter]
    # Slurm gives every variable the same list, which must not be applied twice.
    for listed in dict.fromkeys(filters):
        identities = [f"GPU-{sysfs.text_of(gpu.device_folder / 'unique_id')}" for gpu in gpus]
        gpus = [gpus[index] for index in visible_gpus.select(listed, identities)]
    return gpus


def _in_rocm_order(gpus: list[_Gpu], settings: Settings) -> list[_Gpu]:
    """ROCm counts in the order of the kernel's topology, which need not be that of the bus."""
    nodes = sysfs.entries(settings.sysfs / "class/kfd/kfd/topology/nodes", r"[0-9]+")
    properties = "\n".join(sysfs.text_of(node / "properties") for node in nodes)
    order = [f"renderD{minor}" for minor in re.findall(r"drm_render_minor (\d+)", properties)]

    def place(gpu: _Gpu) -> int:
        return min((order.index(n) for n in gpu.render_nodes if n in order), default=len(order))

    return sorted(gpus, key=place)


def _own_intel(gpus: list[_Gpu]) -> list[_Gpu]:
    listed = os.environ.get(_INTEL_FILTER)
    if not listed:
        return gpus
    if "." not in listed and os.environ.get(_INTEL_HIERARCHY) != "COMPOSITE":
        gpus = [gpu for gpu in gpus for _ in range(_tile_count(gpu))]  # each tile has an index
    indices = ",".join(entry.partition(".")[0] for entry in visible_gpus.entries_of(listed))
    chosen = visible_gpus.select(indices, [gpu.address for gpu in gpus])
    return list(dict.fromkeys(gpus[index] for index in chosen))


def _tile_count(gpu: _Gpu) -> int:
    chips = sysfs.entries(gpu.device_folder / "hwmon", r"hwmon[0-9]+")
    i915_tiles = sum(sysfs.text_of(chip / "name").startswith("i915_gt") for chip in chips)
    return max(1, i915_tiles, len(sysfs.entries(gpu.device_folder, r"tile[0-9]+")))
