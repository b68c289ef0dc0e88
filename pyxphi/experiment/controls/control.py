"""The interface behind which each knob is set on one device. Values are in the knob's unit."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pyxphi.errors import UnavailableError


class Offer(NamedTuple):
    values: str  # such as "100 to 400 W"
    denial: UnavailableError | None  # why this user cannot be expected to set them


class Control(Protocol):
    """One knob of one device. Each method raises UnavailableError with the remedy."""

    method: str  # names it in the results, and names the folder of its saved settings
    address: str  # finds the device again after a kill
    device: str  # its name in a run's logs

    def __init__(self, sysfs: Path, address: str) -> None: ...

    def probe(self) -> Offer:
        """Says what can be set. It changes nothing."""

    def save(self) -> Any:
        """Returns the present settings as data for JSON."""

    def apply(self, value: float) -> None:
        """Sets a value, or refuses one that the device does not offer."""

    def verify(self, value: float) -> float:
        """Returns the true value, or raises unless that stands for `value`."""

    def restore(self, saved: Any) -> None:
        """Puts saved settings back. After a refused `apply` it needs no permission."""


class SlurmControl(Protocol):
    """A knob that Slurm saves, applies and restores for a step. It may ignore the request."""

    device: str

    def request_for(self, value: float) -> int:
        """Returns what to ask Slurm for, or refuses a value that the device does not offer."""

    def verify(self, value: float) -> float: ...


def require_within(watts: float, range_w: tuple[float, float], device: str) -> None:
    if not range_w[0] <= watts <= range_w[1]:
        raise UnavailableError(
            f"{device} does not offer {watts:g} W", f"choose {range_text(range_w)}"
        )


def range_text(range_w: tuple[float, float]) -> str:
    return f"{range_w[0]:g} to {range_w[1]:g} W"
