"""The frequencies that a CPU can hold, and the one that it holds under a given limit, in kHz.

Without a frequency table, the kernel shows a limit as it was written, whatever the driver makes of
it. So the true frequency has to be worked out by the driver's own arithmetic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pyxphi.errors import UnavailableError

# A step this near stands for the frequency that was asked for. It covers a table's 1,996,000 for
# 2 GHz and half of a performance level, but not a value between two of Intel's 100 MHz steps.
TOLERANCE_KHZ = 25_000
# Where the kernel has no table, Slurm makes one of 64 evenly spaced frequencies.
_SLURM_INTERVALS = 63
# On Intel, ACPI lists the whole turbo range as one entry, 1 MHz above the nominal frequency.
_TURBO_ENTRY_KHZ = 1000


@dataclass(frozen=True)
class TableSteps:
    """The steps of a driver that lists them, such as acpi-cpufreq."""

    table_khz: Sequence[int]  # ascending
    turbo_is_on: bool | None  # None where the kernel has no switch for it

    def limit_for(self, khz: int) -> int:
        """Returns the limit that selects the step nearest to `khz`, or raises if none is near."""
        nearest = min(self.table_khz, key=lambda step: abs(step - khz))
        if abs(nearest - khz) > TOLERANCE_KHZ:
            raise UnavailableError(f"the CPU does not offer {ghz(khz)} GHz", f"choose {self}")
        return nearest

    def true_khz(self, limit_khz: int) -> int:
        at_or_below = [step for step in self.table_khz if step <= limit_khz]
        step = max(at_or_below, default=self.table_khz[0])
        return step - _TURBO_ENTRY_KHZ * self._is_turbo_entry(step)

    def require_no_turbo(self, limit_khz: int) -> None:
        """Raises if turbo can raise the frequency, which it does from the top step only."""
        top = self.table_khz[-1]
        may_boost = self._is_turbo_entry(top) if self.turbo_is_on is None else self.turbo_is_on
        if may_boost and limit_khz >= top:
            lower = [f"choose {ghz(step)} or less, or " for step in self.table_khz[-2:-1]]
            raise UnavailableError(
                f"{ghz(top)} GHz is not a fixed frequency while turbo is on",
                "".join(lower) + "have turbo (boost) switched off",
            )

    def slurm_limit_for(self, khz: int, slurm_range_khz: tuple[int, int]) -> int:
        """Returns an entry of the table, since Slurm rounds anything else up to the next."""
        return self.limit_for(khz)

    @property
    def slurm_rounding_khz(self) -> int:
        return 0

    @property
    def nominal_khz(self) -> int:
        return self.true_khz(self.table_khz[-1])

    def _is_turbo_entry(self, step: int) -> bool:
        return step == self.table_khz[-1] and step - _TURBO_ENTRY_KHZ in self.table_khz

    def __str__(self) -> str:
        steps = dict.fromkeys(map(self.true_khz, self.table_khz))
        return "one of " + ", ".join(map(ghz, steps))


@dataclass(frozen=True)
class EvenSteps:
    """The steps of a driver that turns a limit into a whole number: a P-state or a CPPC level."""

    lowest_khz: int
    highest_khz: int  # with turbo, if that is on
    nominal_khz: int | None  # the highest without turbo, if the kernel tells it
    turbo_is_on: bool | None
    step_khz: Fraction = Fraction(1)
    rounding: Callable[[Fraction], int] = math.floor
    anchor_khz: int = 0  # any one of the steps

    def limit_for(self, khz: int) -> int:
        """Returns the limit that selects the step nearest to `khz`, or raises if none is near."""
        level = round((khz - self.anchor_khz) / self.step_khz)
        step = self.anchor_khz + level * self.step_khz
        # A limit is a whole number of kHz, so it must lie on the side that the driver rounds from.
        limit = min(max(-self.rounding(-step), self.lowest_khz), self._top_khz)
        if abs(self.true_khz(limit) - khz) <= TOLERANCE_KHZ:
            return limit
        if self._top_khz < khz <= self.highest_khz:
            raise self._turbo_error(khz)
        choices = str(self)
        if self.lowest_khz < khz < self._top_khz:
            other = step + self.step_khz * (1 if step < khz else -1)
            choices = " or ".join(ghz(round(each)) for each in sorted((step, other)))
        raise UnavailableError(f"the CPU does not offer {ghz(khz)} GHz", f"choose {choices}")

    def true_khz(self, limit_khz: int) -> int:
        level, anchor = (self.rounding(it / self.step_khz) for it in (limit_khz, self.anchor_khz))
        return round(self.anchor_khz + (level - anchor) * self.step_khz)

    def require_no_turbo(self, limit_khz: int) -> None:
        """Raises if the limit lies in the turbo range, where the CPU chooses for itself."""
        if self._is_above_nominal(limit_khz):
            raise self._turbo_error(self.true_khz(limit_khz))
        if self.nominal_khz is None and self.turbo_is_on:
            raise UnavailableError(
                "no frequency is known to be fixed while turbo is on, since the kernel does not "
                "give the nominal one",
                "have turbo (boost) switched off",
            )

    def slurm_limit_for(self, khz: int, slurm_range_khz: tuple[int, int]) -> int:
        """Returns what to ask Slurm for, which rounds it up to a step of its own.

        Slurm's step below the limit is better where it comes nearer, or keeps out of turbo.
        """
        limit, (low, high) = self.limit_for(khz), slurm_range_khz
        stride = max((high - low) // _SLURM_INTERVALS, 1)
        steps = [*range(low, high, stride)[:_SLURM_INTERVALS], high]
        below = max((step for step in steps if step <= limit), default=limit)
        above = min((step for step in steps if step >= limit), default=limit)
        is_nearer = abs(self.true_khz(below) - khz) < abs(self.true_khz(above) - khz)
        return below if is_nearer or self._is_above_nominal(above) else limit

    @property
    def slurm_rounding_khz(self) -> int:
        return (self.highest_khz - self.lowest_khz) // _SLURM_INTERVALS

    @property
    def _top_khz(self) -> int:
        return min(self.nominal_khz or self.highest_khz, self.highest_khz)

    def _is_above_nominal(self, limit_khz: int) -> bool:
        return self.nominal_khz is not None and self.true_khz(limit_khz) > self.nominal_khz

    def _turbo_error(self, khz: int) -> UnavailableError:
        return UnavailableError(
            f"{ghz(khz)} GHz is above the nominal {ghz(self._top_khz)} GHz, so it is reached only "
            "while turbo is on, and is not a fixed frequency under such a boost",
            f"choose {self}",
        )

    def __str__(self) -> str:
        span = f"{ghz(self.lowest_khz)} to {ghz(self._top_khz)}"
        step_mhz = float(self.step_khz) / 1000
        return f"{span} in steps of {step_mhz:.3g} MHz" if step_mhz >= 1 else span


Steps = TableSteps | EvenSteps


def kilohertz(ghz: Any) -> int:
    return round(float(ghz) * 1e6)


def ghz(khz: int) -> str:
    return f"{round(khz / 1e6, 3):g}"
