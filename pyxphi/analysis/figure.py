"""Figures: numbers that carry their quality, or the reason why there is no number.

Arithmetic passes both on. A sum with a modelled term is modelled, and a ratio with an unavailable
term is unavailable for the same reason.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag
from typing import ClassVar, Literal, Self, TypeAlias

from pyxphi.errors import UnavailableError


class Quality(IntFlag):
    """How a figure falls short of a whole measurement."""

    MEASURED = 0
    MODELLED = 1  # it rests on a model, such as that of power or of an ideal network
    ESTIMATED = 2  # it was scaled up from a part, as multiplexed counts are
    PARTIAL = 4  # a part is missing, so a sum is too low and a ratio to it too high


@dataclass(frozen=True, slots=True)
class Unavailable:
    """Stands for a figure, or a whole result, that cannot be had. It is false."""

    reason: str
    remedy: str = ""
    value: ClassVar[None] = None
    quality: ClassVar[int] = Quality.MEASURED

    @classmethod
    def of(cls, error: UnavailableError) -> Self:
        return cls(error.reason, error.remedy)

    def error(self) -> UnavailableError:
        return UnavailableError(self.reason, self.remedy)

    def __bool__(self) -> Literal[False]:
        return False

    def _absorb(self, other: "Figure | float") -> Self:
        return self

    __add__ = __sub__ = __mul__ = __truediv__ = _absorb


@dataclass(frozen=True, slots=True)
class Value:
    """A figure that is known. It is true, even where it is 0."""

    value: float
    quality: int = Quality.MEASURED  # any of the flags of `Quality`

    def __bool__(self) -> Literal[True]:
        return True

    def __add__(self, other: "Figure | float") -> "Figure":
        term = _as_figure(other)
        return term and self._with(self.value + term.value, term)

    def __sub__(self, other: "Figure | float") -> "Figure":
        term = _as_figure(other)
        return term and self._with(self.value - term.value, term)

    def __mul__(self, other: "Figure | float") -> "Figure":
        factor = _as_figure(other)
        return factor and self._with(self.value * factor.value, factor)

    def __truediv__(self, other: "Figure | float") -> "Figure":
        divisor = _as_figure(other)
        if not divisor:
            return divisor
        return self._with(self.value / divisor.value, divisor) if divisor.value else _BY_ZERO

    def _with(self, value: float, other: "Value") -> "Value":
        # As plain integers, which combine ten times as fast as flags.
        return Value(value, int(self.quality) | int(other.quality))


Figure: TypeAlias = Value | Unavailable

ZERO = Value(0)
_BY_ZERO = Unavailable("it is a ratio to a figure that is 0")


def _as_figure(number: Figure | float) -> Figure:
    return number if isinstance(number, (Value, Unavailable)) else Value(float(number))


def source_of(quality: int) -> Literal["measured", "modelled"]:
    return "modelled" if quality & Quality.MODELLED else "measured"


def total(terms: Iterable[Figure], if_empty: Figure = ZERO) -> Figure:
    remaining = iter(terms)
    return sum(remaining, next(remaining, if_empty))


def ratio(above: Figure | float, below: Figure | float, if_zero: Unavailable) -> Figure:
    """Divides, and gives a reason of the caller's own where `below` is 0."""
    quotient = _as_figure(above) / below
    return if_zero if quotient is _BY_ZERO else quotient


def first_known(*choices: Figure) -> Figure:
    """Returns the first figure that is known, or else the first one's reason."""
    return next(filter(None, choices), choices[0])
