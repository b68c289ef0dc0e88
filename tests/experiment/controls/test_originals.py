import hashlib
import socket
from pathlib import Path

import pytest

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls import originals
from pyxphi.experiment.controls.holding import holding
from pyxphi.experiment.controls.knobs import Setting
from pyxphi.experiment.controls.originals import restore_abandoned
from pyxphi.experiment.storage import write_json
from tests.support.cpufreq_tree import add_cpufreq, settings
from tests.support.sysfs_tree import rapl_limits, write

BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def left_by_the_first_release(tmp_path, boot=BOOT):
    """Returns a node that it left at 1.6 GHz, and the record that it wrote."""
    limits = dict.fromkeys(("scaling_min_freq", "scaling_max_freq"), 1_600_000)
    sysfs = add_cpufreq(tmp_path / "sys", "intel_pstate", [0], **limits)
    policy = {"scaling_min_freq": "1200000", "scaling_max_freq": "2400000"}
    policy |= {"scaling_governor": "powersave", "scaling_setspeed": "<unsupported>"}
    saved = {"turbo": {"intel_pstate/no_turbo": "0"}, "cpufreq/policy0": policy}
    digest = hashlib.sha256(bytes(sysfs.resolve())).hexdigest()[:8]
    record = tmp_path / f"state/pyxphi/cpufreq/{socket.gethostname()}@{digest}.json"
    record.parent.mkdir(parents=True)
    write_json(record, {"boot": boot, "sysfs": str(sysfs), "saved": saved})
    return sysfs, record


def highest_khz(sysfs):
    return int(settings(sysfs)["cpufreq/policy0/scaling_max_freq"])


def test_what_the_first_release_left_is_not_taken_for_the_original(tmp_path):
    sysfs, record = left_by_the_first_release(tmp_path)
    with holding(Setting("host_frequency_ghz", 1.8), sysfs):
        assert highest_khz(sysfs) == 1_800_000
    assert (highest_khz(sysfs), record.exists()) == (2_400_000, False)


def test_a_damaged_record_is_reported_and_stops_no_other(tmp_path):
    sysfs, record = left_by_the_first_release(tmp_path)
    damaged = write(record.with_stem(f"{socket.gethostname()}@0"), "{")
    restored, warning = sorted(restore_abandoned())
    assert (restored.startswith("restored"), highest_khz(sysfs)) == (True, 2_400_000)
    assert f"{damaged} is damaged" in warning


def test_a_record_from_before_a_reboot_is_dropped(tmp_path):
    sysfs, record = left_by_the_first_release(tmp_path, boot="earlier")
    assert (restore_abandoned(), highest_khz(sysfs), record.exists()) == ([], 1_600_000, False)


@pytest.mark.parametrize("state", ["state", "another user's"])
def test_a_second_sweep_is_kept_from_a_device_that_is_held(tmp_path, monkeypatch, state):
    monkeypatch.setattr(originals, "_LOCK_TIMEOUT_S", 0)
    limit = rapl_limits(tmp_path, "intel-rapl:0", "package-0") / "constraint_0_power_limit_uw"
    with holding(Setting("host_power_cap_w", 90), tmp_path):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / state))
        assert restore_abandoned() == []
        with (
            pytest.raises(UnavailableError, match="another sweep holds package-0"),
            holding(Setting("host_power_cap_w", 70), tmp_path),
        ):
            pass
        assert int(limit.read_text()) == 90_000_000
    assert int(limit.read_text()) == 150_000_000
