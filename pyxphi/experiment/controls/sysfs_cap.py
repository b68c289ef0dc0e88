"""A power cap that is a few of the kernel's files, as for RAPL and amdgpu."""

import contextlib
import os
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.control import Offer, range_text, require_within
from pyxphi.experiment.controls.sysfs_files import write
from pyxphi.sensors.sysfs import text_of

UW_PER_W = 1_000_000


class SysfsCap:
    """A subclass finds the device, and gives it these attributes."""

    device: str
    _folder: Path
    _limits: list[str]  # the files that hold the cap in microwatts
    _switches: tuple[str, ...] = ()  # those that must hold 1 for it to apply
    _range_w: tuple[float, float]
    _remedy: str  # for a file that cannot be written

    def probe(self) -> Offer:
        may = all(os.access(self._folder / name, os.W_OK) for name in self._limits)
        denial = UnavailableError(f"{self._limits[0]} cannot be written", self._remedy)
        return Offer(range_text(self._range_w), None if may else denial)

    def save(self) -> dict[str, str]:
        saved = {name: text_of(self._folder / name) for name in (*self._limits, *self._switches)}
        for name, content in saved.items():
            if not content.isdecimal():
                raise UnavailableError(f"cannot read {self._folder / name}", self._remedy)
        return saved

    def apply(self, value: float) -> None:
        require_within(value, self._range_w, self.device)
        for name, content in self._contents(value).items():
            write(self._folder / name, content, self._remedy)

    def verify(self, value: float) -> float:
        for name, content in self._contents(value).items():
            if (found := text_of(self._folder / name)) != content:
                raise UnavailableError(
                    f"{self._folder / name} reads back {found or 'nothing'} instead of {content}",
                    "ask an administrator whether the firmware or a service controls it",
                )
        return value

    def restore(self, saved: dict[str, str]) -> None:
        with contextlib.ExitStack() as writes:  # each is tried, even if another fails
            for name, content in saved.items():
                writes.callback(write, self._folder / name, content, self._remedy)

    def _contents(self, watts: float) -> dict[str, str]:
        limit = str(round(watts * UW_PER_W))
        return dict.fromkeys(self._limits, limit) | dict.fromkeys(self._switches, "1")
