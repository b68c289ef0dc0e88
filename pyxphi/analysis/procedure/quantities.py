"""Arithmetic on figures that may be missing, and that then say why."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Missing:
    reason: str
    remedy: str


Quantity = float | Missing
Quantities = dict[str, Quantity]


def total(terms: Iterable[Quantity]) -> Quantity:
    result = 0.0
    for term in terms:
        if isinstance(term, Missing):
            return term
        result += term
    return result


def product(*factors: Quantity) -> Quantity:
    result = 1.0
    for factor in factors:
        if isinstance(factor, Missing):
            return factor
        result *= factor
    return result


def ratio(above: Quantity, below: Quantity, if_zero: Missing) -> Quantity:
    if isinstance(above, Missing):
        return above
    if isinstance(below, Missing):
        return below
    return above / below if below > 0 else if_zero


def first_known(*choices: Quantity) -> Quantity:
    """If none is known, the reason of the first."""
    return next((choice for choice in choices if not isinstance(choice, Missing)), choices[0])
