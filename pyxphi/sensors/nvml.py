"""NVIDIA GPUs: the energy counter and the power reading of each board that the job may use."""

import functools
import os
import re

from pyxphi.log.tables.power import Description
from pyxphi.sensors import _sampler, sysfs, visible_gpus
from pyxphi.sensors.bounded import call_within
from pyxphi.sensors.nvml_library import NO_FUNCTION, NOT_SUPPORTED, Board, Nvml, shared_nvml
from pyxphi.sensors.sensor import (
    MS,
    DeniedError,
    NoOwnGpuError,
    Reader,
    Sensor,
    Settings,
    integer_columns,
)

_ENERGY = "nvmlDeviceGetTotalEnergyConsumption"
_INSTANT_POWER = "nvmlDeviceGetFieldValues"
_POWER_USAGE = "nvmlDeviceGetPowerUsage"
_CALLS = {
    _ENERGY: _sampler.NVML_ENERGY,
    _INSTANT_POWER: _sampler.NVML_INSTANT_POWER,
    _POWER_USAGE: _sampler.NVML_POWER_USAGE,
}
_TURING, _AMPERE = 6, 7  # nvmlDeviceArchitecture_t
_START_LIMIT_S = 20  # without the persistence daemon, the driver wakes every GPU first
_TRIAL_LIMIT_S = 0.5


def find(settings: Settings) -> list[Sensor]:
    try:
        own = call_within(_START_LIMIT_S, _own_boards)
    except TimeoutError as error:
        raise DeniedError(f"NVML gives {error}", "see whether `nvidia-smi` hangs too") from None
    if not own:
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        raise NoOwnGpuError(
            "NVML shows no GPU to this process"
            if listed is None
            else f"CUDA_VISIBLE_DEVICES={listed!r} leaves no GPU",
            "ask the batch system for one, such as with `--gpus-per-task=1`",
        )
    return [sensor for board, is_mig in own.items() for sensor in _sensors(board, is_mig)]


def visibility() -> object:
    """Changes whenever `find` might give other GPUs."""
    return os.environ.get("CUDA_VISIBLE_DEVICES"), visible_gpus.uuids_from_running_cuda()


def _own_boards() -> dict[Board, bool]:
    """For each board, whether the process has only a MIG instance of it."""
    nvml = shared_nvml()
    boards = nvml.boards()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    by_variable = _boards_by_variable(nvml, boards, listed)
    uuids = visible_gpus.uuids_from_running_cuda()
    if uuids is None and _depends_on_cuda_order(listed, len(by_variable), len(boards)):
        uuids = visible_gpus.uuids_from_fresh_cuda()
    by_cuda = [_board_named(nvml, boards, uuid) for uuid in uuids or ()]
    if not by_cuda or None in by_cuda:
        return by_variable
    return {board: by_variable.get(board, False) for board in by_cuda if board}


def _depends_on_cuda_order(listed: str | None, chosen_count: int, board_count: int) -> bool:
    """NVML counts in the order of the bus; CUDA puts the fastest first unless told otherwise."""
    return (
        0 < chosen_count < board_count
        and any(entry.isdecimal() for entry in visible_gpus.entries_of(listed or ""))
        and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    )


def _boards_by_variable(nvml: Nvml, boards: list[Board], listed: str | None) -> dict[Board, bool]:
    if listed is None:
        return dict.fromkeys(boards, False)
    chosen: dict[Board, bool] = {}
    for entry in visible_gpus.entries_of(listed):
        board = _board_named(nvml, boards, entry)
        if board is None:
            break
        chosen[board] = entry.startswith("MIG-")
    return chosen


def _board_named(nvml: Nvml, boards: list[Board], entry: str) -> Board | None:
    if older_mig_name := re.fullmatch(r"MIG-(GPU-[^/]+)/.*", entry):
        entry = older_mig_name[1]
    uuids = [board.uuid for board in boards]
    if entry.startswith("MIG-"):
        holder = nvml.board_with(entry)
        return boards[uuids.index(holder.uuid)] if holder and holder.uuid in uuids else holder
    index = visible_gpus.index_of(entry, uuids)
    return None if index is None else boards[index]


@functools.cache
def _sensors(board: Board, is_mig: bool) -> list[Sensor]:
    nvml = shared_nvml()
    shared = is_mig or nvml.is_partitioned(board)
    functions = [_INSTANT_POWER if _trial(_INSTANT_POWER, board) == 0 else _POWER_USAGE]
    # A counter that is "not ready" may be later, so only a plain no leaves it out.
    if _trial(_ENERGY, board) not in (NOT_SUPPORTED, NO_FUNCTION):
        functions.insert(0, _ENERGY)
    return [_sensor(nvml, board, function, shared) for function in functions]


def _trial(function: str, board: Board) -> int:
    try:
        return call_within(_TRIAL_LIMIT_S, lambda: shared_nvml().status_of(function, board))
    except TimeoutError:
        return 0


def _sensor(nvml: Nvml, board: Board, function: str, shared: bool) -> Sensor:
    is_counter = function == _ENERGY
    uuid = board.uuid
    name = sysfs.table_name(f"{uuid[:12]}-{uuid[-4:]}" if len(uuid) > 20 else uuid)
    update_period_ms, window_ms = _timing_ms(nvml, board, function)
    description = Description(
        name=name if is_counter else f"{name}-power",
        family="nvml",
        covers="accelerator",
        reading="energy" if is_counter else "power",
        value_columns=("energy_mj" if is_counter else "power_mw",),
        scale=1e-3,
        origin=f"{function} on {nvml.product(board) or 'a GPU'}",
        device=uuid,
        shared=shared,
        zero_is_failure=not is_counter,
        update_period_ns=update_period_ms * MS,
        window_ns=window_ms * MS if window_ms and not is_counter else None,
    )

    def open_reader(_: object) -> Reader:
        address = nvml.address_of(function)
        return Reader(_sampler.nvml_source(_CALLS[function], address, board.handle))

    return Sensor(description, integer_columns(*description.value_columns), open_reader)


def _timing_ms(nvml: Nvml, board: Board, function: str) -> tuple[int, int | None]:
    """Update period and averaging window, after Yang, Adamek and Armour (arXiv 2312.02741)."""
    architecture = nvml.architecture(board)
    product = nvml.product(board)
    if architecture is None:
        return 100, None
    if architecture < _TURING:
        return 20, 10
    is_a100 = re.search(r"\bA(100|30)\b", product) is not None
    if function == _POWER_USAGE and architecture >= _AMPERE and not is_a100:
        return 100, 1000
    return 100, 25 if is_a100 or re.search(r"\bG?H[12]00\b", product) else 100
