from collections.abc import Callable, Sequence
from typing import Self, final

def adopt(fd: int) -> int:
    """Closes a descriptor, and returns a copy that cannot be mistaken for one of the program's."""

def checked(fd: int) -> int:
    """Returns an adopted descriptor, or -1 if the program has closed it."""

def close(fd: int) -> None:
    """Closes an adopted descriptor, unless the program has."""

def say(message: bytes) -> None: ...
def pin_standard_error(is_pinned: bool) -> None:
    """While it is pinned, `say` writes nothing into a file that the program puts in its place."""

def guest_leaves() -> None:
    """Writes a worker's last samples, counts and CPU time."""

@final
class SideThread:
    """A native thread that holds no Python state while it waits, and that `threading` never lists.

    It calls `turn` at once. That returns None to end the thread, or else the descriptors and the
    longest time to wait for before the next call.
    """

    def __new__(
        cls, name: str, turn: Callable[[], tuple[Sequence[int], float | None] | None]
    ) -> Self: ...
    def wake(self) -> None: ...
    def join(self, limit_s: float) -> bool:
        """Returns whether the thread has ended."""
