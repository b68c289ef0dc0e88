"""Holds settings on this node: saves, applies and verifies each, and restores them all."""

import contextlib
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.control import Control, SlurmControl
from pyxphi.experiment.controls.knobs import Setting
from pyxphi.experiment.controls.originals import preserved

# The kernel applies a limit from a work queue, after the write has returned.
_SETTLE_S = 0.1
_SETTLE_TRIES = 10


class Hold:
    """A setting that is in force on this node's devices."""

    def __init__(
        self, setting: Setting, methods: list[str], controls: Sequence[Control | SlurmControl]
    ) -> None:
        self.setting, self.methods = setting, methods
        self.devices = [control.device for control in controls]
        self._controls = controls
        self.true_value = self._settled_value()

    def check(self) -> None:
        """Raises if the true value is no longer what it was."""
        knob = self.setting.knob
        try:
            if (now := self._read_back()) != self.true_value:
                raise UnavailableError(f"it went from {self.true_value:g} to {now:g} {knob.unit}")
        except UnavailableError as error:
            raise UnavailableError(f"the {knob.noun} did not hold: {error.reason}") from None

    def _settled_value(self) -> float:
        for _ in range(_SETTLE_TRIES):
            time.sleep(_SETTLE_S)
            with contextlib.suppress(UnavailableError):
                return self._read_back()
        return self._read_back()

    def _read_back(self) -> float:
        return statistics.fmean(each.verify(self.setting.value) for each in self._controls)


@contextlib.contextmanager
def holding(setting: Setting, sysfs: Path) -> Iterator[Hold]:
    """Applies a setting to all its devices, or waits for Slurm to have done so."""
    if setting.slurm:
        yield Hold(setting, ["slurm"], setting.slurm.find(sysfs))
        return
    controls = setting.knob.find(sysfs)
    with contextlib.ExitStack() as undo:
        for control in controls:
            undo.enter_context(preserved(control, sysfs))
            control.apply(setting.value)
        yield Hold(setting, [each.method for each in controls], controls)
