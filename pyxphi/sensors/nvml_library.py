"""The calls of NVIDIA's management library that find and set GPUs, behind one status check."""

import ctypes
import functools
import struct
from typing import NamedTuple

from pyxphi.errors import UnavailableError
from pyxphi.sensors.sensor import DeniedError

_LIBRARY = "libnvidia-ml.so.1"
_TEXT_BYTES = 96
_NO_GPUS_FLAG = 1  # of nvmlInitWithFlags: start even if no GPU is found
_FIELD = struct.Struct("IIqqii8s")  # nvmlFieldValue_t; the sixth member is its status
_PROCESS = struct.Struct("IQ")  # nvmlProcessInfo_v1_t: an id, and its bytes of memory
_MOST_PROCESSES, _NO_VALUE = 1024, 2**64 - 1
_MOST_LISTED = 1024
_VALUE_BYTES = {1: 4, 5: 4, 6: 2}  # of the types that do not fill a field's eight

NOT_SUPPORTED, NO_PERMISSION, NO_DRIVER, NO_FUNCTION, NO_GPU = 3, 4, 9, 13, 28
_STATUS_TEXTS = {
    1: "not initialised",
    2: "bad argument",
    NOT_SUPPORTED: "not supported",
    NO_PERMISSION: "no permission",
    6: "not found",
    NO_DRIVER: "the driver is not loaded",
    10: "timed out",
    NO_FUNCTION: "the driver is too old",
    15: "the GPU is lost",
    18: "the driver and the library differ in version",
    21: "no data",
    26: "the driver has deprecated it",
    27: "not ready",
}


def status_text(status: int) -> str:
    return _STATUS_TEXTS.get(status, f"NVML status {status}")


class Board(NamedTuple):
    handle: int
    uuid: str


class NoLibraryError(UnavailableError):
    """NVML is not installed here, or was not mounted into the container."""


class CallError(UnavailableError):
    """A call that reads or changes a GPU's setting has failed."""

    def __init__(self, function: str, board: Board, status: int) -> None:
        super().__init__(
            f"{function} fails on {board.uuid}: {status_text(status)}",
            "see `nvidia-smi -q -d POWER,CLOCK` for what this GPU offers",
        )
        self.status = status


class Nvml:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(_LIBRARY)
        except OSError:
            raise NoLibraryError(
                f"{_LIBRARY} was not found",
                "it comes with NVIDIA's driver; a container needs its GPU option (--nv, --gpus)",
            ) from None
        status = self._call("nvmlInitWithFlags", 0)
        if status == NO_FUNCTION:
            status = self._call("nvmlInit_v2")
        if status == NO_DRIVER:
            raise UnavailableError("NVIDIA's driver is not loaded", "run on a node with a GPU")
        # NVML refuses to start where a batch system has left the job no GPU.
        if status not in (0, NO_GPU) and self._call("nvmlInitWithFlags", _NO_GPUS_FLAG):
            raise DeniedError(
                f"NVML does not start: {status_text(status)}",
                "ask an administrator to make `nvidia-smi` work for this user",
            )

    def boards(self) -> list[Board]:
        """Those that this process may open, in the order of their bus addresses."""
        count = self._number("nvmlDeviceGetCount_v2") or 0
        handles = (self._handle("nvmlDeviceGetHandleByIndex_v2", index) for index in range(count))
        return [board for handle in handles if handle and (board := self._board(handle))]

    def board_with(self, uuid: str) -> Board | None:
        """The board that has this UUID, or that holds the MIG instance with it."""
        handle = self._handle("nvmlDeviceGetHandleByUUID", uuid.encode(errors="replace"))
        if handle and self._number("nvmlDeviceIsMigDeviceHandle", ctypes.c_void_p(handle)):
            call = "nvmlDeviceGetDeviceHandleFromMigDeviceHandle"
            handle = self._handle(call, ctypes.c_void_p(handle))
        return self._board(handle) if handle else None

    def is_partitioned(self, board: Board) -> bool:
        now, pending = ctypes.c_uint(), ctypes.c_uint()
        handle = ctypes.c_void_p(board.handle)
        status = self._call(
            "nvmlDeviceGetMigMode", handle, ctypes.byref(now), ctypes.byref(pending)
        )
        return not status and bool(now.value)

    def product(self, board: Board) -> str:
        return self._text("nvmlDeviceGetName", board.handle)

    def architecture(self, board: Board) -> int | None:
        return self._number("nvmlDeviceGetArchitecture", ctypes.c_void_p(board.handle))

    def status_of(self, function: str, board: Board) -> int:
        """Tries one of the calls that the sampler would make."""
        return self._call(function, ctypes.c_void_p(board.handle), ctypes.byref(ctypes.c_uint64()))

    def try_field(self, field_id: int, scope: int, board: Board) -> tuple[int, bool]:
        """Returns the status of a field, and whether its value is other than 0."""
        field = ctypes.create_string_buffer(_FIELD.pack(field_id, scope, 0, 0, 0, 0, b""))
        status = self._call("nvmlDeviceGetFieldValues", ctypes.c_void_p(board.handle), 1, field)
        *_, value_type, own_status, value = _FIELD.unpack_from(field)
        return status or own_status, any(value[: _VALUE_BYTES.get(value_type, 8)])

    def compute_processes(self, uuid: str) -> dict[int, int | None] | None:
        """Returns the bytes that each process holds on a board, or None if NVML does not say."""
        board = next((each for each in self.boards() if each.uuid == uuid), None)
        if board is None:
            return None
        count = ctypes.c_uint(_MOST_PROCESSES)
        rows = ctypes.create_string_buffer(_MOST_PROCESSES * _PROCESS.size)
        handle = ctypes.c_void_p(board.handle)
        if self._call("nvmlDeviceGetComputeRunningProcesses", handle, ctypes.byref(count), rows):
            return None
        listed = _PROCESS.iter_unpack(rows.raw[: count.value * _PROCESS.size])
        return {process_id: None if size == _NO_VALUE else size for process_id, size in listed}

    def read(self, function: str, board: Board, *arguments: int, count: int = 1) -> list[int]:
        """Returns the unsigned numbers that a call gives through its last `count` arguments."""
        numbers = [ctypes.c_uint64() for _ in range(count)]  # a narrower one fills the low bytes
        self.call_on(function, board, *arguments, *map(ctypes.byref, numbers))
        return [number.value for number in numbers]

    def read_list(self, function: str, board: Board, *arguments: int) -> list[int]:
        """Returns the numbers of a call whose last arguments are a count and an array."""
        count, numbers = ctypes.c_uint(_MOST_LISTED), (ctypes.c_uint * _MOST_LISTED)()
        self.call_on(function, board, *arguments, ctypes.byref(count), numbers)
        if not count.value:
            raise CallError(function, board, NOT_SUPPORTED)
        return list(numbers[: count.value])

    def call_on(self, function: str, board: Board, *arguments: object) -> None:
        """Makes a call about a board, and raises CallError if it fails."""
        if status := self._call(function, ctypes.c_void_p(board.handle), *arguments):
            raise CallError(function, board, status)

    def address_of(self, function: str) -> int:
        return ctypes.cast(getattr(self._library, function), ctypes.c_void_p).value or 0

    def _board(self, handle: int) -> Board | None:
        uuid = self._text("nvmlDeviceGetUUID", handle)
        return Board(handle, uuid) if uuid else None

    def _text(self, function: str, handle: int) -> str:
        text = ctypes.create_string_buffer(_TEXT_BYTES)
        status = self._call(function, ctypes.c_void_p(handle), text, _TEXT_BYTES)
        return "" if status else text.value.decode(errors="replace")

    def _number(self, function: str, *arguments: object) -> int | None:
        number = ctypes.c_uint()
        return None if self._call(function, *arguments, ctypes.byref(number)) else number.value

    def _handle(self, function: str, argument: object) -> int | None:
        handle = ctypes.c_void_p()
        return None if self._call(function, argument, ctypes.byref(handle)) else handle.value

    def _call(self, function: str, *arguments: object) -> int:
        if not hasattr(self._library, function):
            return NO_FUNCTION
        return int(getattr(self._library, function)(*arguments))


@functools.cache
def shared_nvml() -> Nvml:
    """It is never shut down, because a read that hangs may still be inside it."""
    return Nvml()
