import contextlib

import pytest

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.holding import holding
from pyxphi.experiment.controls.knobs import Setting
from pyxphi.experiment.controls.originals import restore_abandoned
from pyxphi.experiment.controls.sysfs_policies import Cpufreq
from tests.support.cpufreq_tree import add_cpufreq, cpu_folder, settings


@contextlib.contextmanager
def fixed_frequency(sysfs, khz):
    with holding(Setting("host_frequency_ghz", khz / 1e6), sysfs):
        yield Cpufreq(sysfs)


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
        ("intel_pstate", 3_000_000, "does not offer 3 GHz; choose 1.2 to 2 in steps of 100 MHz"),
        ("intel_pstate", 1_250_000, "does not offer 1.25 GHz; choose 1.2 or 1.3$"),
        ("intel_pstate", 2_100_000, "above the nominal 2 GHz.*choose 1.2 to 2 "),
        ("amd-pstate-epp", 3_000_000, "above the nominal 2.4 GHz.*choose 0.4 to 2.4 "),
        ("cppc_cpufreq", 900_000, "does not offer 0.9 GHz; choose 1 to 3.1 in steps of 30 MHz"),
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


@pytest.mark.parametrize(
    ("driver", "changes", "khz", "limit_khz", "true_khz"),
    [
        ("intel_pstate", {}, 1_290_000, 1_300_000, 1_300_000),
        # Level 74 of 144 is 1,233,333.3 kHz. The driver rounds a limit up.
        ("amd-pstate-epp", {}, 1_240_000, 1_233_333, 1_233_333),
        ("amd-pstate-epp", {"nominal_freq": 0}, 1_240_000, 1_233_333, 1_233_333),
        ("cppc_cpufreq", {}, 2_000_000, 1_990_000, 1_990_000),
        # Without the firmware's frequencies a level is 3.1 GHz / 80, and this is level 52.
        ("cppc_cpufreq", {"nominal_freq": 0, "lowest_freq": 0}, 2_000_000, 2_015_000, 2_015_000),
        ("intel_pstate", {"scaling_driver": "unheard-of"}, 1_250_000, 1_250_000, 1_250_000),
    ],
)
def test_the_nearest_step_is_set_and_read_back(tmp_path, driver, changes, khz, limit_khz, true_khz):
    sysfs = add_cpufreq(tmp_path, driver, **changes)
    with fixed_frequency(sysfs, khz) as cpufreq:
        assert settings(sysfs)["cpufreq/policy1/scaling_max_freq"] == str(limit_khz)
        assert cpufreq.check(khz) == true_khz


def set_by_slurm(sysfs, khz):
    """Does what Slurm's cpu_frequency.c does for --cpu-freq, and returns the true frequency."""
    policy = cpu_folder(sysfs) / "cpufreq/policy0"
    files = [policy / f"scaling_{end}_freq" for end in ("min", "max")]
    low, high = (int(file.read_text()) for file in files)
    steps = [low + (high - low) // 63 * n for n in range(63)] + [high]
    if (policy / "scaling_available_frequencies").exists():
        steps = sorted(map(int, (policy / "scaling_available_frequencies").read_text().split()))
    asked = Cpufreq(sysfs).slurm_limit_for(khz)
    for file in files:
        file.write_text(str(next((step for step in steps if step >= asked), high)))
    try:
        return Cpufreq(sysfs).check(khz, by_slurm=True)
    finally:
        for file, limit in zip(files, (low, high), strict=True):
            file.write_text(str(limit))


@pytest.mark.parametrize("driver", ["intel_pstate", "intel_cpufreq"])
def test_every_round_frequency_is_exact_under_slurm_on_intel(tmp_path, driver):
    limits = dict.fromkeys(("cpuinfo_min_freq", "scaling_min_freq"), 800_000)
    limits |= dict.fromkeys(("cpuinfo_max_freq", "scaling_max_freq", "base_frequency"), 4_200_000)
    sysfs = add_cpufreq(tmp_path, "intel_pstate", [0], scaling_driver=driver, **limits)
    asked = list(range(800_000, 4_200_001, 100_000))
    assert [set_by_slurm(sysfs, khz) for khz in asked] == asked


def test_round_frequencies_up_to_the_nominal_work_under_slurm_on_amd(tmp_path):
    sysfs = add_cpufreq(tmp_path, "amd-pstate-epp", [0])
    true_khz = {khz: set_by_slurm(sysfs, khz) for khz in range(400_000, 2_400_001, 100_000)}
    # Slurm's steps are 52,380 kHz apart. Its 1,185,700 is level 71.1, and its 2,390,440 is 143.4.
    assert (true_khz[1_200_000], true_khz[2_400_000]) == (1_200_000, 2_400_000)
    assert true_khz[2_000_000] == 1_983_333  # 1,971,400 is level 118.3
    assert all(abs(true - khz) < 35_000 for khz, true in true_khz.items())


def test_slurm_is_asked_for_the_entry_of_a_table_and_not_for_more(tmp_path):
    table = "2401000 2400000 1996000 1200000"
    sysfs = add_cpufreq(tmp_path, cpus=[0], scaling_available_frequencies=table)
    assert [set_by_slurm(sysfs, khz) for khz in (2_000_000, 2_400_000)] == [1_996_000, 2_400_000]
    with pytest.raises(UnavailableError, match=r"while turbo is on; choose 2\.4 or less"):
        set_by_slurm(sysfs, 2_401_000)
    with fixed_frequency(sysfs, 2_401_000) as cpufreq:
        assert cpufreq.check(2_401_000) == 2_400_000


def test_boost_is_known_by_the_nominal_frequency_where_there_is_no_switch(tmp_path):
    limits = dict.fromkeys(("scaling_min_freq", "scaling_max_freq"), 2_410_000)
    sysfs = add_cpufreq(tmp_path, "amd-pstate-epp", **limits)
    (cpu_folder(sysfs) / "cpufreq/boost").unlink()
    with pytest.raises(UnavailableError, match=r"2\.417 GHz is above the nominal 2\.4 GHz"):
        Cpufreq(sysfs).check(2_400_000, by_slurm=True)


def test_intel_without_hwp_tells_its_nominal_frequency_by_the_share_of_turbo(tmp_path):
    sysfs = add_cpufreq(tmp_path, "intel_pstate", [0], base_frequency=None)
    with pytest.raises(UnavailableError, match="does not give the nominal one"):
        set_by_slurm(sysfs, 1_600_000)
    # Of the 13 P-states from 1.2 to 2.4 GHz, the 9 up to 2 GHz are 69 %.
    (cpu_folder(sysfs) / "intel_pstate/num_pstates").write_text("13\n")
    (cpu_folder(sysfs) / "intel_pstate/turbo_pct").write_text("31\n")
    assert set_by_slurm(sysfs, 2_000_000) == 2_000_000
    with pytest.raises(UnavailableError, match="above the nominal 2 GHz"):
        set_by_slurm(sysfs, 2_100_000)
