import pytest

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.cpu_frequency import fixed_frequency, restore_abandoned
from pyxphi.experiment.controls.sysfs_policies import Cpufreq
from tests.support.cpufreq_tree import add_cpufreq, cpu_folder, settings


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.mark.parametrize(
    ("driver", "expected"),
    [
        ("acpi-cpufreq", {"cpufreq/boost": "0", "cpufreq/policy1/scaling_setspeed": "1600000"}),
        (
            "intel_pstate",
            {"intel_pstate/no_turbo": "1", "cpufreq/policy1/scaling_governor": "powersave"},
        ),
    ],
)
def test_every_cpu_is_fixed_and_restored_even_after_an_interrupt(tmp_path, driver, expected):
    sysfs = add_cpufreq(tmp_path, driver)
    before = settings(sysfs)
    limits = {
        f"cpufreq/policy{n}/scaling_{end}_freq": "1600000" for n in (0, 1) for end in ("min", "max")
    }

    def interrupted():
        with fixed_frequency(sysfs, 1_600_000):
            assert not restore_abandoned(), "a live sweep's settings were taken for abandoned"
            assert settings(sysfs).items() >= (expected | limits).items()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert settings(sysfs) == before
    assert not restore_abandoned()


@pytest.mark.parametrize(
    ("driver", "khz", "message"),
    [
        ("acpi-cpufreq", 1_800_000, "does not offer 1.8 GHz; choose one of 1.2, 1.6, 2, 2.4"),
        ("intel_pstate", 3_000_000, "does not offer 3 GHz; choose 1.2 to 2.4"),
    ],
)
def test_a_frequency_that_the_cpu_lacks_is_refused(tmp_path, driver, khz, message):
    sysfs = add_cpufreq(tmp_path, driver)
    before = settings(sysfs)
    with pytest.raises(UnavailableError, match=message), fixed_frequency(sysfs, khz):
        pass
    assert settings(sysfs) == before


def test_a_failed_write_undoes_the_earlier_ones(tmp_path):
    sysfs = add_cpufreq(tmp_path)
    before = settings(sysfs)
    blocked = cpu_folder(sysfs) / "cpufreq/policy1/scaling_setspeed"
    blocked.unlink()
    blocked.mkdir()  # which not even root can write
    with pytest.raises(UnavailableError, match="cannot write"), fixed_frequency(sysfs, 1_600_000):
        pass
    blocked.rmdir()
    assert settings(sysfs) == before


def test_reading_back_notices_one_cpu_that_differs(tmp_path):
    sysfs = add_cpufreq(tmp_path, "intel_pstate")
    with fixed_frequency(sysfs, 1_600_000) as cpufreq:
        (cpu_folder(sysfs) / "cpufreq/policy1/scaling_max_freq").write_text("2000000\n")
        with pytest.raises(UnavailableError, match=r"policy1 reads back 1\.6 to 2 GHz"):
            cpufreq.check(1_600_000)
        Cpufreq(sysfs, cpus={0}).check(1_600_000)


@pytest.mark.parametrize("driver", ["acpi-cpufreq", "intel_pstate"])
def test_the_top_frequency_is_not_fixed_while_turbo_is_on(tmp_path, driver):
    sysfs = add_cpufreq(tmp_path, driver, cpus=[0])
    (cpu_folder(sysfs) / "cpufreq/policy0/scaling_min_freq").write_text("2400000\n")
    with pytest.raises(UnavailableError, match="while turbo is on"):
        Cpufreq(sysfs).check(2_400_000)


def test_an_offline_cpu_is_left_alone(tmp_path):
    sysfs = add_cpufreq(tmp_path)
    (cpu_folder(sysfs) / "cpufreq/policy1/affected_cpus").write_text("\n")
    with fixed_frequency(sysfs, 1_600_000):
        assert settings(sysfs)["cpufreq/policy1/scaling_governor"] == "ondemand"
