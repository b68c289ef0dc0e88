"""Looking around in sysfs. Nothing here reads a sensor, since that may hang."""

import os
import re
from pathlib import Path

from pyxphi.sensors.sensor import DeniedError


def text_of(path: Path) -> str:
    """Empty where the file is absent or unreadable."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def integer_of(path: Path) -> int | None:
    text = text_of(path)
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def entries(folder: Path, pattern: str) -> list[Path]:
    """One level only, because sysfs has loops; in natural order."""
    try:
        names = [name for name in os.listdir(folder) if re.fullmatch(pattern, name)]
    except OSError:
        return []
    return [folder / name for name in sorted(names, key=_natural_order)]


def is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK, effective_ids=True)


def denied(subject: str, *patterns: str | Path) -> DeniedError:
    return DeniedError(
        f"{subject} exists, but this user may not read it",
        f"ask an administrator for `chmod a+r {' '.join(map(str, patterns))}` at every boot",
    )


def table_name(text: str) -> str:
    """Text from a driver, made fit to name a table."""
    return re.sub(r"[^A-Za-z0-9_.:-]+", "-", text).strip("-.")


def _natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"([0-9]+)", name)]
