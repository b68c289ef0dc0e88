"""How numbers, lists and reasons are written, in the terminal and on the pages alike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pyxphi.analysis.figure import Figure, Quality, Unavailable

UNAVAILABLE = "n/a"
NO_REGIONS = "Mark some code with pyxphi.region, or record with --functions."
NO_OFFLOADS = "Mark the calls that use a device with pyxphi.offload."


def significant(value: float | None, digits: int = 4) -> str:
    """Writes `digits` significant digits, without an exponent where people would not write one."""
    if value is None or math.isnan(value):
        return UNAVAILABLE
    if 10**digits - 0.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def percent(fraction: float | None) -> str:
    return UNAVAILABLE if fraction is None or math.isnan(fraction) else f"{100 * fraction:.1f}"


def with_prefix(value: float) -> str:
    """Three significant digits and an SI prefix, such as 35.0M."""
    for prefix in ("", "k", "M", "G", "T"):
        if value < 999.5:
            return significant(value, 3) + prefix
        value /= 1000
    return f"{significant(value, 3)}P"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def some(names: Sequence[str], most: int = 4) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + f" and {more:,} more" * (more > 0)


def left_out(count: int, things: str, where: str = "report --json") -> list[str]:
    """A sentence, unless nothing was left out."""
    return [f"{count:,} more {things} are in {where}."] if count > 0 else []


def shortened(text: str, longest: int = 200) -> str:
    """Cut in the middle, since qualified names differ at either end."""
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[len(text) - (longest - 1) // 2 :]}"


def quality_label(quality: int) -> str:
    """Returns what must stand after a figure, such as " (modelled, partial)"."""
    flags = (Quality.MODELLED, Quality.PARTIAL) if quality else ()
    words = [str(flag.name).lower() for flag in flags if quality & flag]
    return f" ({', '.join(words)})" if words else ""


def with_unit(figure: Figure, unit: str, digits: int = 4) -> str:
    """Writes a figure for a sentence or a card, with its quality."""
    if not figure:
        return UNAVAILABLE
    about = "~" * bool(figure.quality & Quality.ESTIMATED)
    return f"{about}{significant(figure.value, digits)} {unit}{quality_label(figure.quality)}"


def explanation(why: Unavailable | Mapping[str, Any]) -> str:
    """Joins a reason and its remedy."""
    parts = (
        (why.reason, why.remedy) if isinstance(why, Unavailable) else (why["reason"], why["remedy"])
    )
    return "; ".join(filter(None, parts))


def sentence(why: Unavailable) -> str:
    text = explanation(why)
    return f"{text[0].upper()}{text[1:]}."


figure = significant
