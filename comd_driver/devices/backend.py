"""What an accelerator's runtime must offer: memory, copies and launches."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from comd_driver.errors import SetupError
from comd_driver.work import Work

SOURCE_FOLDER = Path(__file__).with_name("source")
# These two follow EACH_ARRAY and EACH_KERNEL in per_atom.h.
ARRAYS = (
    "settings",
    "pair_rows",
    "embedding_rows",
    "positions",
    "cell_starts",
    "cell_order",
    "neighbours",
    "counts",
    "slopes",
    "forces",
    "beyond_table",
)
KERNELS = ("list_neighbours", "eam_density", "eam_force", "lj_force")


class Buffer(NamedTuple):
    """Device memory that mirrors a contiguous host array."""

    host: NDArray[Any]
    handle: Any

    def offset_of(self, part: NDArray[Any]) -> int:
        """In bytes, for a contiguous view of the host array."""
        offset = int(part.ctypes.data - self.host.ctypes.data)
        if not (part.flags.c_contiguous and 0 <= offset <= self.host.nbytes - part.nbytes):
            raise ValueError("the array is not a part of the buffer's host array")
        return offset


class Backend(Protocol):
    """Copies and launches happen in order, inside `offload`, and are done when it ends.

    They are never empty. A fault of the runtime is a `DeviceError`, or a `MemoryError`.
    """

    description: str

    def allocate(self, host: NDArray[Any], is_copied: bool) -> Buffer:
        """Without `is_copied` the host array is never touched, and so takes no memory."""

    def release(self, buffer: Buffer) -> None: ...

    def offload(self, name: str, work: Work) -> AbstractContextManager[object]: ...

    def upload(self, buffer: Buffer, part: NDArray[Any]) -> None: ...

    def download(self, buffer: Buffer, part: NDArray[Any]) -> None: ...

    def launch(self, kernel: str, atoms: int, buffers: Sequence[Buffer]) -> None: ...


class Placement(NamedTuple):
    """A rank's place among the ranks of its node that use the same kind of device."""

    slot: int = 0
    ranks: int = 1
    devices_per_node: int | None = None
    cores: int | None = None

    def choose(self, device_count: int, kind: str) -> "Seat":
        used = self.devices_per_node or device_count
        if used > device_count:
            raise SetupError(
                f"--devices-per-node is {used}, but {kind} shows {device_count} device(s) here"
            )
        device = self.slot % used
        return Seat(device, self.slot // used, len(range(device, self.ranks, used)))


class Seat(NamedTuple):
    device: int
    number: int  # among the ranks on that device
    sharers: int


def source_text(name: str) -> str:
    """A source file with its own headers written in, so that a compiler needs no path."""
    text = (SOURCE_FOLDER / name).read_text(encoding="utf-8")
    return re.sub(r'^#include "(per_atom\.h)"$', lambda m: source_text(m[1]), text, flags=re.M)
