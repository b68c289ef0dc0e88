"""What is known so far of the work of one call of an offload."""

from dataclasses import dataclass, field

from pyxphi.devices.asynchrony import GpuRuntimes
from pyxphi.devices.timing import Timer
from pyxphi.log.tables.offload import Activity, Missing, Timing

HOST = "host"


@dataclass(slots=True)
class Settings:
    """What the user has said about an offload."""

    device: str | None = None
    device_id: str | None = None
    synchronous: bool = False
    only_copies: bool = False


@dataclass(slots=True)
class Evidence:
    """Work is "seen" if a runtime reported it, and "declared" if the user did."""

    settings: Settings
    runtimes: GpuRuntimes
    waited: bool  # the device is known to be done when the call ends
    doubt: Missing = Missing.NOTHING  # a reason to distrust the host's clock
    saw_kernel: bool = False
    saw_copy: bool = False
    declared_kernel: bool = False
    declared_copy: bool = False
    delegated: bool = False  # inner offloads have accounted for a device's work
    difference_is_void: bool = False  # host time less kernel time would not be the copies' time
    untimed_bytes: dict[Activity, int] = field(default_factory=dict)
    # These three only grow, and so tell what a piece enclosed.
    kernels: int = 0
    copies: int = 0
    unsized_copies: int = 0

    def saw(self, kernel: bool, copy: bool) -> None:
        self.kernels += kernel
        self.copies += copy
        self.saw_kernel |= kernel
        self.saw_copy |= copy
        self.difference_is_void = True

    def declared(self, activity: Activity) -> None:
        is_kernel = activity == Activity.KERNEL
        self.kernels += is_kernel
        self.copies += not is_kernel
        self.declared_kernel |= is_kernel
        self.declared_copy |= not is_kernel

    def declared_bytes(self, direction: Activity, size: int) -> None:
        self.declared_copy = True
        self.untimed_bytes[direction] = self.untimed_bytes.get(direction, 0) + size

    def enclosed(self, inner: "Evidence", is_on_host_clock: bool) -> None:
        """An inner offload has ended."""
        self.delegated |= inner.knows_kernels or inner.saw_copy or not is_on_host_clock
        self.declared_copy |= inner.knows_copies
        self.kernels += 1
        self.copies += inner.knows_copies

    @property
    def knows_kernels(self) -> bool:
        return self.saw_kernel or self.declared_kernel or self.delegated

    @property
    def knows_copies(self) -> bool:
        is_watched = self.saw_kernel or self.saw_copy
        return is_watched or self.declared_copy or self.settings.device == HOST

    def doubt_about(self, timer: Timer, is_awaited: bool) -> Missing:
        """Why this timer's times cannot be believed, if they cannot."""
        if is_awaited or timer.timing != Timing.HOST:
            return Missing.NOTHING
        return self.doubt or self.runtimes.doubt()
