"""Which AMD GPUs a process may use. To ROCm, each die and each partition is a device."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pyxphi.sensors import pci_gpus, sysfs, visible_gpus
from pyxphi.sensors.bounded import quick_answer
from pyxphi.sensors.pci_gpus import Gpu
from pyxphi.sensors.sensor import Settings

ROCR_FILTER = "ROCR_VISIBLE_DEVICES"
HIP_FILTERS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")

_TOPOLOGIES = ("class/kfd/kfd/topology/nodes", "devices/virtual/kfd/kfd/topology/nodes")
_TWO_DIE_PRODUCTS = ("0x7408", "0x740c")  # MI250X and MI250
_PARTITIONS_BY_MODE = {"DPX": 2, "TPX": 3, "QPX": 4, "CPX": 8}
_MI300A_PARTITIONS = 6


class Board(NamedTuple):
    """All that one sensor measures."""

    gpu: Gpu  # the die that reports
    parts: tuple[str, ...] = ()  # the addresses of its dies or partitions, if it has several


class _Device(NamedTuple):
    board: Board
    address: str
    render_nodes: list[str]
    uuid: str


class _Node(NamedTuple):
    """A GPU in the topology of the kernel's compute driver, KFD."""

    render_node: str
    address: str  # of a partition, with its number as the PCI function; empty if unknown
    unique_id: str


def own_boards(gpus: list[Gpu], settings: Settings) -> dict[Board, list[str]]:
    """Returns the boards that this process may use, with the addresses of its parts of each."""
    devices = [
        each for each in _devices(gpus, settings) if pci_gpus.may_open(each.render_nodes, settings)
    ]
    hip_filter = next((os.environ[name] for name in HIP_FILTERS if name in os.environ), None)
    # Slurm gives every variable the same list, which must not be applied twice.
    for listed in dict.fromkeys([os.environ.get(ROCR_FILTER), hip_filter]):
        # The partitions of a board may share its UUID, which then names the first.
        uuids = [each.uuid for each in devices]
        uuids = [uuid if uuids.index(uuid) == index else "" for index, uuid in enumerate(uuids)]
        devices = [devices[index] for index in visible_gpus.select(listed, uuids)]
    own: dict[Board, list[str]] = {}
    for device in devices:
        own.setdefault(device.board, []).append(device.address)
    return own


def _devices(gpus: list[Gpu], settings: Settings) -> list[_Device]:
    """Returns the devices in ROCm's order: that of the topology, which need not be the bus's."""
    nodes = list(_nodes(settings))
    nodes_by_gpu: dict[Gpu, list[_Node]] = {gpu: [] for gpu in gpus}
    for node in nodes:
        if gpu := _gpu_of(node, list(nodes_by_gpu), settings):
            nodes_by_gpu.setdefault(gpu, []).append(node)
    two_die_boards = _two_die_boards(gpus)
    placed: list[tuple[int, _Device]] = []
    for gpu, own in nodes_by_gpu.items():
        partitions = _partitions(gpu, own)
        board = two_die_boards.get(gpu) or Board(gpu, partitions if len(partitions) > 1 else ())
        unique_id = sysfs.text_of(gpu.device_folder / "unique_id")
        for node, usual_address in zip(own, partitions, strict=False):
            address = node.address if node.address in partitions else usual_address
            device = _Device(
                board, address, [node.render_node], f"GPU-{node.unique_id or unique_id}"
            )
            placed.append((nodes.index(node), device))
        for address in () if own else partitions:
            placed.append(
                (len(nodes), _Device(board, address, gpu.render_nodes, f"GPU-{unique_id}"))
            )
    return [device for _, device in sorted(placed, key=lambda pair: pair[0])]


def _nodes(settings: Settings) -> Iterator[_Node]:
    """Leaves out the CPUs, and the GPUs of other jobs, whose properties cannot be read."""
    listings = (sysfs.entries(settings.sysfs / folder, r"[0-9]+") for folder in _TOPOLOGIES)
    for folder in next(filter(None, listings), []):
        pairs = re.findall(r"(\w+) ([0-9]{1,20})\b", sysfs.text_of(folder / "properties"))
        numbers = {name: int(value) for name, value in pairs}
        if minor := numbers.get("drm_render_minor"):
            domain, location = numbers.get("domain", 0), numbers.get("location_id", 0)
            address = f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"
            unique_id = f"{numbers['unique_id']:016x}" if numbers.get("unique_id") else ""
            yield _Node(f"renderD{minor}", address if location else "", unique_id)


def _gpu_of(node: _Node, gpus: list[Gpu], settings: Settings) -> Gpu | None:
    """Only a board's first partition has its render node below the PCI device."""
    first_function = node.address and f"{node.address[:-1]}0"
    for matches in (
        (gpu for gpu in gpus if node.render_node in gpu.render_nodes),
        (gpu for gpu in gpus if gpu.address == node.address),
        (gpu for gpu in gpus if gpu.address == first_function),
    ):
        if gpu := next(matches, None):
            return gpu
    folder = Path(settings.sysfs, "bus/pci/devices", first_function)
    return Gpu("amdgpu", first_function, folder) if first_function else None


def _partitions(gpu: Gpu, nodes: list[_Node]) -> tuple[str, ...]:
    """Returns their addresses. A job may be shown only its own, so the board's mode counts too."""
    mode = sysfs.text_of(gpu.device_folder / "current_compute_partition")
    count = _MI300A_PARTITIONS if mode == "CPX" and gpu.is_mi300a else _PARTITIONS_BY_MODE.get(mode)
    others = [int(node.address[-1]) + 1 for node in nodes if node.address not in ("", gpu.address)]
    count = max(count or 1, len(nodes), *others)
    return (gpu.address, *(f"{gpu.address[:-1]}{number}" for number in range(1, count)))


def _two_die_boards(gpus: list[Gpu]) -> dict[Gpu, Board]:
    """The dies of a board are neighbours on the bus, and only one of them reports, for both."""
    dies = [gpu for gpu in gpus if gpu.product in _TWO_DIE_PRODUCTS]
    reporting = [gpu for gpu in dies if _reports_power(gpu)]
    boards: dict[Gpu, Board] = {}
    while dies:
        pair = dies[:2]
        reporters = [gpu for gpu in pair if gpu in reporting]
        if len(pair) == 2 and len(reporters) == 1:
            boards |= dict.fromkeys(pair, Board(reporters[0], tuple(gpu.address for gpu in pair)))
            del dies[:2]
        else:
            alone = dies.pop(0)
            boards[alone] = Board(alone, (alone.address, "a die that sysfs does not show"))
    return boards


def _reports_power(die: Gpu) -> bool:
    """The other die has no such file, or with older kernels one that fails or holds 0."""
    paths = die.chip_files("power1_(average|input)")
    return bool(quick_answer(lambda: any(map(sysfs.integer_of, paths))))
