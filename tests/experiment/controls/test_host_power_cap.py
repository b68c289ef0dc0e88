import os

import pytest

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.holding import holding
from pyxphi.experiment.controls.knobs import Setting
from tests.support.launch import PYTHON, run
from tests.support.needs import need_program
from tests.support.sysfs_tree import rapl_limits, rapl_zone, write

CAP = Setting("host_power_cap_w", 90)
FILES = ("constraint_0_power_limit_uw", "constraint_1_power_limit_uw", "enabled")
HOLD = """
import pathlib, sys
from pyxphi.experiment.controls.holding import Setting, holding
with holding(Setting("host_power_cap_w", 90), pathlib.Path(sys.argv[1])):
    pass
"""


def contents(zones):
    return [[int((zone / name).read_text()) for name in FILES] for zone in zones]


@pytest.fixture
def zones(tmp_path):
    """Two packages, the first one's second interface, and three zones that are no package."""
    return [
        rapl_limits(tmp_path, "intel-rapl:0", "package-0"),
        rapl_limits(tmp_path, "intel-rapl:1", "package-1", enabled=0),
        rapl_limits(tmp_path, "intel-rapl-mmio:0", "package-0"),
        rapl_limits(tmp_path, "intel-rapl:0:0", "core"),
        rapl_limits(tmp_path, "intel-rapl:0:1", "dram"),
        rapl_limits(tmp_path, "intel-rapl:2", "psys"),
    ]


def test_both_limits_of_each_package_are_set_enabled_and_restored(tmp_path, zones):
    before = contents(zones)
    with holding(CAP, tmp_path):
        assert contents(zones) == [[90_000_000, 90_000_000, 1]] * 3 + before[3:]
    assert contents(zones) == before


@pytest.mark.parametrize(("name", "content"), [(FILES[0], 120_000_000), ("enabled", 0)])
def test_a_limit_that_someone_changes_or_disables_is_noticed(tmp_path, zones, name, content):
    with holding(CAP, tmp_path) as hold:
        write(zones[1] / name, content)
        with pytest.raises(UnavailableError, match=f"did not hold: .*{name} reads back {content} "):
            hold.check()


def test_a_cap_above_one_packages_rating_is_refused_and_the_others_restored(tmp_path, zones):
    write(zones[1] / "constraint_0_max_power_uw", 85_000_000)
    before = contents(zones)
    refusal = "package-1 does not offer 90 W; choose 1 to 85 W"
    with pytest.raises(UnavailableError, match=refusal), holding(CAP, tmp_path):
        pass
    assert contents(zones) == before


def test_without_permission_for_one_limit_the_others_are_restored(tmp_path, zones):
    before = contents(zones)
    (zones[1] / FILES[1]).chmod(0o444)
    no_override = ("--bounding-set=-dac_override", "--inh-caps=-dac_override")
    as_a_user = () if os.geteuid() else (need_program("setpriv", "util-linux"), *no_override)
    refusal = run(*as_a_user, PYTHON, "-c", HOLD, tmp_path, status=1).stderr
    assert "Permission denied; ask an administrator for write access to constraint_*" in refusal
    assert contents(zones) == before


def test_a_package_without_limits_is_refused(tmp_path):
    rapl_zone(tmp_path, "intel-rapl:0", "package-0")
    with pytest.raises(UnavailableError, match="has no power limit"), holding(CAP, tmp_path):
        pass
