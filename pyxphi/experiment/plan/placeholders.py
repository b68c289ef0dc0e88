"""Fills `{name}` and `{name*other}` in one word of a command. No shell ever sees the result."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from pyxphi.experiment.records import Level

_NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
_FACTOR = rf"\s*(?:{_NAME}|\d+)\s*"
# Digits alone are left as they are, since `{3}` is more likely part of a regular expression.
_PLACEHOLDER = rf"\{{(?P<factors>(?!\s*\d+\s*\}}){_FACTOR}(?:\*{_FACTOR})*)\}}"
_PLAIN = re.compile(_PLACEHOLDER, re.ASCII)
# Only a word that has `{{` uses doubled braces, so that JSON's closing `}}` passes unchanged.
_WITH_ESCAPES = re.compile(rf"\{{\{{|\}}\}}|{_PLACEHOLDER}", re.ASCII)


def is_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def as_text(value: Level) -> str:
    if isinstance(value, list):
        return " ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def placeholders_in(word: str) -> list[list[str]]:
    """Returns the factors of each placeholder."""
    return [_factors(found) for found in _pattern(word).finditer(word) if found["factors"]]


def names_in(words: Iterable[str]) -> set[str]:
    return {name for word in words for factors in placeholders_in(word) for name in factors}


def sole_name(word: str) -> str | None:
    """Returns the parameter's name, if the word is its placeholder and nothing else."""
    found = _PLAIN.fullmatch(word)
    return found["factors"].strip() if found and "*" not in word else None


def fill(word: str, values: Mapping[str, Level]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if not found["factors"]:
            return found[0][0]
        factors = _factors(found)
        if len(factors) == 1:
            return as_text(values[factors[0]])
        return str(math.prod(Decimal(str(values.get(name, name))) for name in factors))

    return _pattern(word).sub(replacement, word)


def fill_words(words: list[str], values: Mapping[str, Level]) -> list[str]:
    """Fills a command. A value stays within its word, but a list gives a word for each item."""
    filled = []
    for word in words:
        value = values.get(sole_name(word) or "")
        filled += value if isinstance(value, list) else [fill(word, values)]
    return filled


def _pattern(word: str) -> re.Pattern[str]:
    return _WITH_ESCAPES if "{{" in word else _PLAIN


def _factors(found: re.Match[str]) -> list[str]:
    return [factor.strip() for factor in found["factors"].split("*")]
