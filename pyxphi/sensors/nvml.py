"""NVIDIA GPUs: the energy counter and the power readings of each board that the job may use."""

import functools
import os
import re
from dataclasses import replace
from typing import NamedTuple

from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import _sampler, cpu_topology, sysfs, visible_gpus
from pyxphi.sensors.bounded import call_within, quick_answer
from pyxphi.sensors.nvml_library import (
    NO_FUNCTION,
    NOT_SUPPORTED,
    Board,
    NoLibraryError,
    Nvml,
    shared_nvml,
)
from pyxphi.sensors.sensor import (
    MS,
    SLOW_PERIODS,
    DeniedError,
    NoOwnGpuError,
    Reader,
    Sensor,
    Settings,
    integer_columns,
)

_ENERGY = "nvmlDeviceGetTotalEnergyConsumption"
_FIELDS = "nvmlDeviceGetFieldValues"
_POWER_USAGE = "nvmlDeviceGetPowerUsage"
_CALLS = {
    _ENERGY: _sampler.NVML_ENERGY,
    _FIELDS: _sampler.NVML_FIELD,
    _POWER_USAGE: _sampler.NVML_POWER_USAGE,
}
_AVERAGE_POWER, _INSTANT_POWER = 185, 186  # fields
_SCOPES = {"": 0, "module": 1, "memory": 2}
_TURING, _AMPERE = 6, 7  # nvmlDeviceArchitecture_t
_START_LIMIT_S = 20  # without the persistence daemon, the driver wakes every GPU first
_NO_GPU_LISTS = ("", "-1", "NoDevFiles")  # the last is Slurm's


class _Query(NamedTuple):
    function: str
    field: int = 0
    scope: str = ""  # empty for the GPU itself


def find(settings: Settings) -> list[Sensor]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    try:
        own = _own_boards_in_time(settings)
    except DeniedError:
        if listed not in _NO_GPU_LISTS:
            raise
        own = {}  # A job that wants no GPU lacks nothing.
    if not own:
        raise NoOwnGpuError(
            "NVML shows no GPU to this process"
            if listed is None
            else f"CUDA_VISIBLE_DEVICES={listed!r} leaves no GPU",
            "ask the batch system for one, such as with `--gpus-per-task=1`",
        )
    found = [sensor for board, is_mig in own.items() for sensor in _sensors(board, is_mig)]
    if any(each.description.covers == "module" for each in found):
        size = max(cpu_topology.socket_count(settings), len(shared_nvml().boards()))
        for index, each in enumerate(found):
            if each.description.covers == "module":
                found[index] = replace(each, description=replace(each.description, group_size=size))
    return found


def visibility() -> object:
    """Changes whenever `find` might give other GPUs."""
    return os.environ.get("CUDA_VISIBLE_DEVICES"), visible_gpus.uuids_from_running_cuda()


def _own_boards_in_time(settings: Settings) -> dict[Board, bool]:
    try:
        return call_within(_START_LIMIT_S, _own_boards)
    except TimeoutError as error:
        raise DeniedError(f"NVML gives {error}", "see whether `nvidia-smi` hangs too") from None
    except NoLibraryError as error:
        folder = sysfs.device_files(settings)
        device_files = sysfs.entries(folder, r"nvidia[0-9]+") if folder else []
        if any(os.access(path, os.R_OK | os.W_OK) for path in device_files):
            reason = f"this process has an NVIDIA GPU, but {error.reason}"
            raise DeniedError(reason, error.remedy) from None
        raise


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
    instant = _Query(_FIELDS, _INSTANT_POWER)
    queries = [_Query(_POWER_USAGE) if _try_field(instant, board)[0] else instant]
    # A counter that is "not ready" may be later, so only a plain no leaves it out.
    if quick_answer(lambda: nvml.status_of(_ENERGY, board)) not in (NOT_SUPPORTED, NO_FUNCTION):
        queries.insert(0, _Query(_ENERGY))
    for scope in ("module", "memory"):
        fields = (_Query(_FIELDS, field, scope) for field in (_INSTANT_POWER, _AVERAGE_POWER))
        # A board without the scope refuses it, or answers 0.
        offered = next((each for each in fields if _try_field(each, board) == (0, True)), None)
        queries += [offered] if offered else []
    return [_sensor(nvml, board, query, shared) for query in queries]


def _try_field(query: _Query, board: Board) -> tuple[int, bool]:
    """A call that hangs has not refused."""
    scope = _SCOPES[query.scope]
    return quick_answer(lambda: shared_nvml().try_field(query.field, scope, board)) or (0, False)


def _sensor(nvml: Nvml, board: Board, query: _Query, shared: bool) -> Sensor:
    is_counter = query.function == _ENERGY
    uuid, product = board.uuid, nvml.product(board)
    name = sysfs.table_name(f"{uuid[:12]}-{uuid[-4:]}" if len(uuid) > 20 else uuid)
    update_period_ms, window_ms = _timing_ms(nvml, board, query)
    description = Description(
        name=name if is_counter else f"{name}-{query.scope or 'power'}",
        family="nvml",
        covers=_covers(query.scope, product),
        reading="energy" if is_counter else "power",
        value_columns=("energy_mj" if is_counter else "power_mw",),
        scale=1e-3,
        origin=f"{query.function} on {product or 'a GPU'}",
        domain=query.scope,
        inside=name if query.scope == "memory" else None,
        device=uuid,
        shared=shared,
        zero_is_failure=not is_counter,
        update_period_ns=update_period_ms * MS,
        window_ns=window_ms * MS if window_ms and not is_counter else None,
    )

    def open_reader(_: object) -> Reader:
        call, address = _CALLS[query.function], nvml.address_of(query.function)
        scope = _SCOPES[query.scope]
        return Reader(_sampler.nvml_source(call, address, board.handle, query.field, scope))

    periods = SLOW_PERIODS if query.scope == "memory" else 1
    return Sensor(
        description, integer_columns(*description.value_columns), open_reader, (), periods
    )


def _covers(scope: str, product: str) -> Covers:
    """Only a GH200 is known to have its module to itself. Two GPUs of a GB200 share theirs."""
    if not scope:
        return "accelerator"
    return "module" if scope == "module" and "GH200" in product else "part"


def _timing_ms(nvml: Nvml, board: Board, query: _Query) -> tuple[int, int | None]:
    """Update period and averaging window, after Yang, Adamek and Armour (arXiv 2312.02741)."""
    if query.field == _AVERAGE_POWER:
        return 100, 1000
    architecture = nvml.architecture(board)
    product = nvml.product(board)
    if architecture is None:
        return 100, None
    if architecture < _TURING:
        return 20, 10
    is_a100 = re.search(r"\bA(100|30)\b", product) is not None
    if query.function == _POWER_USAGE and architecture >= _AMPERE and not is_a100:
        return 100, 1000
    return 100, 25 if is_a100 or re.search(r"\bG?H[12]00\b", product) else 100
