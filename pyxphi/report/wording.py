"""How numbers, lists and reasons are written, in the terminal and on the pages alike."""

import math
import re
from collections.abc import Sequence

from pyxphi.analysis.figure import Figure, Quality, Unavailable

UNAVAILABLE = "n/a"
NO_REGIONS = "Record with --sample or --functions, or mark code with pyxphi.region or xphi_begin."
NO_MARKS = "The program marks no regions; its time and energy are given by function."
ONE_RANK = "This run has one rank; start several with mpirun."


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
    """Writes three significant digits and an SI prefix, such as 35.0M."""
    for prefix in ("", "k", "M", "G", "T"):
        if value < 999.5:
            return significant(value, 3) + prefix
        value /= 1000
    return f"{significant(value, 3)}P"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def in_words(items: Sequence[str], conjunction: str = "and") -> str:
    """Writes a list such as "a, b and c"."""
    return f" {conjunction} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def left_out(count: int, thing: str, where: str = "report --json") -> list[str]:
    """Returns a sentence on what was left out, or none."""
    verb = "is" if count == 1 else "are"
    return [f"{counted(count, f'more {thing}')} {verb} in {where}."] if count > 0 else []


def shortened(text: str, longest: int = 200) -> str:
    """Cuts a text in the middle, since qualified names differ at either end."""
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[len(text) - (longest - 1) // 2 :]}"


def without_arguments(function: str) -> str:
    """Leaves out the types of the arguments, with which a C++ function's name ends."""
    return re.sub(r"(?<=[\w>])\((?!anonymous).*\)( const)?", "", function)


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


def explanation(why: Unavailable) -> str:
    return "; ".join(filter(None, (why.reason, why.remedy)))


def region_label(name: str, open_calls: int) -> str:
    return f"{name} (open)" if open_calls else name


def duration_text(time_ns: float) -> str:
    for unit_ns, unit in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")):
        if time_ns >= unit_ns:
            return f"{significant(time_ns / unit_ns)} {unit}"
    return f"{significant(time_ns)} ns"


def sentence(why: Unavailable) -> str:
    text = explanation(why)
    return f"{text[0].upper()}{text[1:]}."
