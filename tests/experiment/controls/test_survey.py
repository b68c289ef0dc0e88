import json

from pyxphi.experiment.controls.survey import cpu_facts
from tests.support.counting import add_cpu
from tests.support.cpufreq_tree import add_cpufreq
from tests.support.launch import PYTHON, run
from tests.support.sysfs_tree import rapl_limits

SURVEY = """
import json, pathlib, sys
from pyxphi.experiment.controls.survey import survey_controls
print(json.dumps([vars(check) for check in survey_controls(pathlib.Path(sys.argv[1]))]))
"""


def test_the_facts_of_a_cpu_are_plain_data_without_paths(tmp_path, monkeypatch):
    monkeypatch.delenv("LIBPFM_FORCE_PMU", raising=False)
    sysfs = add_cpufreq(tmp_path, "amd-pstate-epp")
    add_cpu(sysfs, "x86,ven0002fam001Amod0002", {"cpu": ["cpu-cycles"], "ibs_op": []})
    facts = cpu_facts(sysfs)
    assert str(tmp_path) not in json.dumps(facts)
    identity = [facts[key] for key in ("vendor", "family", "model", "name", "pmus")]
    assert identity == ["AuthenticAMD", 26, 2, "amd64_fam1ah_zen5", ["cpu", "ibs_op"]]
    (kind,) = facts["cpufreq"]
    expected = {"driver": "amd-pstate-epp", "nominal_khz": 2_400_000, "boost": True, "policies": 2}
    assert kind.items() >= (expected | {"cpuinfo_max_khz": 3_700_000, "step_khz": 16_667}).items()


def test_the_doctor_says_which_knobs_can_be_set_and_changes_none(tmp_path, gpus):
    def findings():
        checks = json.loads(run(PYTHON, "-c", SURVEY, sysfs).stdout)
        assert str(tmp_path) not in str(checks)
        return {check["subject"]: check for check in checks}

    sysfs = tmp_path / "sys"
    absent = findings()
    assert "/sys/devices/system/cpu has no cpufreq policy" in absent["host_frequency_ghz"]["reason"]
    assert "modprobe" in absent["host_power_cap_w"]["remedy"]
    add_cpufreq(sysfs, "intel_pstate")
    rapl_limits(sysfs, "intel-rapl:0", "package-0")
    gpus.set(1, application_mhz=0)
    before = gpus.files()
    assert {name: check["found"] for name, check in findings().items()} == {
        "host_frequency_ghz": "intel_pstate, in GHz: 1.2 to 2 in steps of 100 MHz, through cpufreq",
        "host_power_cap_w": "1 to 150 W, through powercap",
        "gpu_power_cap_w": "100 to 400 W, through nvml",
        "gpu_clock_mhz": "81 steps from 210 to 1410 MHz, through application-clocks; "
        "81 steps from 210 to 1410 MHz, through locked-clocks",
    }
    assert gpus.files() == before
