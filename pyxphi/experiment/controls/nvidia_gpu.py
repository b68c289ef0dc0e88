"""The job's NVIDIA GPUs, and the calls that read and change their settings."""

import os
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.recording.options import Options
from pyxphi.sensors import nvml
from pyxphi.sensors.nvml_library import NO_PERMISSION, CallError, shared_nvml
from pyxphi.sensors.sensor import DeniedError

_NEEDS_ROOT = "NVML lets only root do this, so ask an administrator to let the sweep run as root"


def own_uuids(sysfs: Path) -> list[str]:
    """Returns the GPUs that a recording would measure. Raises if there is none."""
    boards = {it.description.device or "": it.description for it in nvml.find(Options(sysfs=sysfs))}
    if any(board.shared for board in boards.values()):
        raise DeniedError(
            "a GPU is split by MIG, and other jobs may have a part of it", "ask for whole GPUs"
        )
    return list(boards)


class NvidiaGpu:
    def __init__(self, sysfs: Path, address: str) -> None:
        self.address = self.device = address
        self._nvml = shared_nvml()
        board = self._nvml.board_with(address)
        if board is None:
            raise UnavailableError(f"NVML does not show {address}", "run in a job that has it")
        self._board = board

    def _read(self, function: str, *arguments: int) -> int:
        return self._nvml.read(function, self._board, *arguments)[0]

    def _change(self, function: str, *values: int) -> None:
        try:
            self._nvml.call_on(function, self._board, *values)
        except CallError as error:
            if error.status == NO_PERMISSION:
                raise UnavailableError(error.reason, _NEEDS_ROOT) from None
            raise

    def _denial(self) -> UnavailableError | None:
        """Goes by the user's id, since only a change would show the permission for certain."""
        return UnavailableError("this user is not root", _NEEDS_ROOT) if os.geteuid() else None
