"""`host_power_cap_w`: the RAPL power limit of each CPU package, through powercap."""

from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.control import Control
from pyxphi.experiment.controls.sysfs_cap import UW_PER_W, SysfsCap
from pyxphi.experiment.controls.sysfs_files import read_number
from pyxphi.recording.options import Options
from pyxphi.sensors import rapl
from pyxphi.sensors.sysfs import entries, text_of

# Some packages have a second set of limits in memory-mapped registers, and keep to the lower.
_INTERFACES = "intel-rapl(-mmio)?"
_LARGEST_LIMIT_W = 4095  # what the register holds, for a package that gives no rating


def find(sysfs: Path) -> list[Control]:
    zones = rapl.zone_folders(Options(sysfs=sysfs), _INTERFACES)
    packages = [name for name in zones if text_of(zones[name] / "name").startswith("package")]
    if not packages:
        raise UnavailableError(
            f"{sysfs / 'class/powercap'} has no RAPL package",
            "on a real Intel machine, ask an administrator for `modprobe intel_rapl_msr`",
        )
    return [PackageCap(sysfs, name) for name in packages]


class PackageCap(SysfsCap):
    """Sets the short-term limit too, which would let a rested package run above the cap."""

    method = "powercap"
    _switches = ("enabled",)
    _remedy = (
        "ask an administrator for write access to constraint_*_power_limit_uw and enabled in "
        "/sys/class/powercap/intel-rapl*, and to unlock the limit if the firmware has locked it"
    )

    def __init__(self, sysfs: Path, address: str) -> None:
        zones = rapl.zone_folders(Options(sysfs=sysfs), _INTERFACES)
        self.address = address
        self._folder = zones.get(address, sysfs / "class/powercap" / address)
        self.device = text_of(self._folder / "name") or address
        constraints = {
            text_of(path): path.name.removesuffix("_name")
            for path in entries(self._folder, r"constraint_[0-9]+_name")
        }
        if "long_term" not in constraints:
            raise UnavailableError(
                f"{self.device} has no power limit in powercap, as is usual on AMD",
                "sweep host_frequency_ghz instead",
            )
        terms = [constraints[term] for term in ("long_term", "short_term") if term in constraints]
        self._limits = [f"{term}_power_limit_uw" for term in terms]
        # RAPL gives no lowest limit. A run's own readings show one that the package cannot keep.
        rated_w = read_number(self._folder / f"{terms[0]}_max_power_uw") / UW_PER_W
        self._range_w = (1, rated_w or _LARGEST_LIMIT_W)
