"""The `pm_counters` of HPE Cray nodes."""

import re
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import sysfs
from pyxphi.sensors._sampler import file_source
from pyxphi.sensors.sensor import MS, Reader, Sensor, Settings, integer_columns

_FILE_NAME = r"(?:((?:cpu|memory|accel)[0-9]*)_)?(energy|power)"
_USUAL_SCAN_HZ = 10


def find(settings: Settings) -> list[Sensor]:
    root = settings.sysfs / "cray" / "pm_counters"
    files: dict[str, Path] = {}
    for path in sysfs.entries(root, _FILE_NAME):
        # "energy" sorts before "power", which is read only where there is no counter.
        files.setdefault(path.name.rpartition("_")[0] or "node", path)
    if not files:
        raise UnavailableError(f"{root} does not exist", "only HPE Cray nodes have it")
    if not any(sysfs.is_readable(path) for path in files.values()):
        raise sysfs.denied(str(root), root / "*")
    if any(re.fullmatch(r"accel[0-9]+", part) for part in files):
        files.pop("accel", None)
    update_period_ns = 1000 * MS // (sysfs.integer_of(root / "raw_scan_hz") or _USUAL_SCAN_HZ)
    return [_sensor(part, files, update_period_ns) for part in files]


def _place(part: str, files: dict[str, Path]) -> tuple[Covers, str | None]:
    kind = part.rstrip("0123456789")
    if kind != part and kind in files:
        return "part", f"cray-{kind}"
    covers: dict[str, Covers] = {"cpu": "cpu", "memory": "memory", "accel": "accelerator"}
    if kind not in covers:
        return "node", None
    return covers[kind], "cray-node" if "node" in files else None


def _sensor(part: str, files: dict[str, Path], update_period_ns: int) -> Sensor:
    path = files[part]
    is_counter = path.name.endswith("energy")
    column = "energy_j" if is_counter else "power_w"
    covers, inside = _place(part, files)
    description = Description(
        name=f"cray-{part}",
        family="cray",
        covers=covers,
        reading="energy" if is_counter else "power",
        value_columns=(column,),
        scale=1.0,
        origin=str(path),
        inside=inside,
        update_period_ns=update_period_ns,
    )
    freshness = path.with_name("freshness")
    has_freshness = freshness.exists()
    columns = integer_columns(column, "timestamp_us", *["freshness"] * has_freshness)
    # Older systems print no timestamp.
    return Sensor(
        description,
        columns,
        lambda _: Reader(file_source(path, 1, 2, freshness if has_freshness else None)),
    )
