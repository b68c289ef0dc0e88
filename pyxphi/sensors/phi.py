"""The power file of a Xeon Phi (Knights Corner), as seen on the card."""

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.power import Description
from pyxphi.sensors import sysfs
from pyxphi.sensors.sensor import MS, Sensor, Settings, file_sensor

_CONNECTORS = ("pcie_uw", "connector_2x3_uw", "connector_2x4_uw")

# In the driver's order. PAPI's component names the third to fifth wrongly.
FIELDS = (
    "window_0_uw",
    "window_1_uw",
    "instant_uw",
    "peak_uw",
    *_CONNECTORS,
    *(f"{rail}_{unit}" for rail in ("vccp", "vddg", "vddq") for unit in ("uw", "ua", "uv")),
)


def find(settings: Settings) -> list[Sensor]:
    path = settings.sysfs / "class" / "micras" / "power"
    if not path.exists():
        raise UnavailableError(
            f"{path} does not exist",
            "it is on the Xeon Phi itself; from the host, read it with --power-remote",
        )
    if not sysfs.is_readable(path):
        raise sysfs.denied(str(path), path)
    return [file_sensor(describe("phi", str(path)), *FIELDS)]


def describe(name: str, origin: str) -> Description:
    return Description(
        name=name,
        family="phi",
        covers="accelerator",
        reading="power",
        value_columns=_CONNECTORS,
        scale=1e-6,
        origin=origin,
        zero_is_failure=True,
        check_column="instant_uw",
        update_period_ns=50 * MS,
        window_ns=50 * MS,
    )
