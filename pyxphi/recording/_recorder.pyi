from collections.abc import Callable
from types import TracebackType
from typing import Any, Self, TypeVar, final, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])

# What `region` answers from without calling the factory.
regions_by_name: dict[str, Region]
regions_by_kind: dict[str, dict[str, Region]]

@final
class Region:
    def __new__(
        cls,
        name: str,
        kind: str | None,
        is_offload: bool,
        flops: float = ...,
        bytes: float = ...,
        /,
    ) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str | None: ...
    @property
    def is_offload(self) -> bool: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    def __call__(self, function: _Function, /) -> _Function: ...
    def _suspend(self) -> list[Region]: ...
    def _resume(self) -> None: ...

@final
class TimedFunction:
    def __new__(cls, region: Region, function: Callable[..., Any], /) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@overload
def region(
    name: str | None = None,
    *,
    kind: str | None = None,
    flops: float | None = None,
    bytes: float | None = None,
) -> Region: ...
@overload
def region(
    name: _Function,
    *,
    kind: str | None = None,
    flops: float | None = None,
    bytes: float | None = None,
) -> _Function: ...
def set_region_factory(factory: Callable[..., Any], /) -> None: ...
def begin(region: Region, /) -> None: ...
def end(name: str | None, /) -> bool:
    """End the innermost region of that name that `begin` opened; False if there is none."""

def innermost() -> tuple[int, int, int] | None:
    """Path, thread and start in ticks of the innermost open region, if it is being recorded."""

def ticks() -> int: ...
def take_first_lane() -> None:
    """Gives this thread lane 0 of the journal that has just been entered."""

def stop() -> None:
    """Leaves the journal. Regions that are open stay so in it."""

def set_paused(is_paused: bool, is_for_rank: bool, /) -> None: ...
def is_paused() -> bool: ...
def check_stack() -> None:
    """Raises RecursionError if this thread's C stack is nearly full."""

def trace_functions(entries: dict[int, Any], /) -> None:
    """Make this thread's Python calls regions; see functions.py."""
