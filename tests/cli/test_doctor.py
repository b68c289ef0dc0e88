import errno
import json
import platform

import pytest

from pyxphi.version import VERSION
from tests.support.counting import need_perf, simulated_pmu
from tests.support.launch import PYXPHI, mpirun, run
from tests.support.namespaces import unshare
from tests.support.sysfs_tree import rapl_zone


def findings(*flags, env):
    sections = json.loads(run(*PYXPHI, "doctor", "--json", *flags, env=env).stdout)
    return {title: {c["subject"]: c for c in checks} for title, checks in sections.items()}


def test_a_machine_with_a_sensor_and_counters(tmp_path):
    need_perf()
    meter = tmp_path / "class/micras"
    meter.mkdir(parents=True)
    watts = (119, 118, 121, 189, 34, 33, 54)
    (meter / "power").write_text("".join(f"{w}000000\n" for w in watts) + "1000000 0 869000\n" * 3)
    env = {**simulated_pmu(), "LIBPFM_FORCE_PMU": "knc", "PYXPHI_SYSFS": tmp_path}
    found = findings("--counters", "cycels", env=env)
    assert any("121.0 W measured" in check["found"] for check in found["sensors"].values())
    assert "VPU_ELEMENTS_ACTIVE" in found["counters"]["vector"]["found"]
    assert "cycles" in found["counters"]["cycels"]["remedy"]
    assert found["mpi"]["library"]["found"]
    assert "clock_gettime" in found["clock"]["regions"]["found"]


def test_everything_that_is_missing_has_a_reason_and_a_remedy(tmp_path):
    env = {**simulated_pmu(errno=errno.EACCES), "PYXPHI_SYSFS": tmp_path, "PATH": tmp_path}
    env |= dict.fromkeys(("MPI4PY_LIBMPI", "PYXPHI_LIBPAPI", "PYXPHI_LIBPFM"), "absent.so")
    found = findings(env=env)
    missing = [c for checks in found.values() for c in checks.values() if not c["found"]]
    assert {"library", "PAPI", "libpfm4", "native lines"} <= {c["subject"] for c in missing}
    assert all(check["reason"] and check["remedy"] for check in missing)
    assert "tick" in found["sampling"]["CPU clock"]["found"]


def test_the_json_has_what_a_bug_report_needs_and_names_nobody(tmp_path):
    home = tmp_path / "someuser"
    rapl_zone(home / "node42-sys", "intel-rapl:0", "package-0")
    env = {
        "USER": "someuser",
        "HOME": home,
        "PYXPHI_SYSFS": home / "node42-sys",
        "PYXPHI_POWER_COMMAND": "echo cannot reach bmc-seven as admin >&2; false",
        "PALS_RANKID": 0,
        "PALS_APID": "login3-1234",
    }
    named = ("sh", "-c", 'hostname node42.radium.example && exec "$@"', "sh")
    printed = run(*unshare("--uts"), *named, *PYXPHI, "doctor", "--json", env=env).stdout
    private = ("someuser", "node42", "radium", "bmc-seven", "login3")
    assert [name for name in private if name in printed] == []
    found = {title: {c["subject"]: c for c in own} for title, own in json.loads(printed).items()}
    assert found["job"]["launcher"]["found"].startswith("PALS, rank 0")
    assert found["job"]["launcher"]["details"]["also_set"] == ["PALS_APID"]
    assert found["job"]["file system"]["details"]["shared_maps"]
    system = found["system"]
    assert system["pyxphi"]["found"] == VERSION
    assert system["pyxphi"]["details"]["options"] == ["sysfs", "power_command"]
    assert {"h5py", "mpi4py"} <= system["pyxphi"]["details"]["packages"].keys()
    assert platform.machine() in system["kernel"]["found"]
    assert [zone["name"] for zone in system["sensors"]["details"]["powercap"]] == ["package-0"]


@pytest.mark.multirank
def test_it_speaks_once_for_a_job():
    # Open MPI gives each rank a terminal, which would bring colours.
    lines = run(*mpirun(2), *PYXPHI, "doctor", env={"TERM": "dumb"}).stdout.splitlines()
    titles = ["MPI", "Job", "Clock", "Sensors", "Counters", "Controls", "Sampling", "Devices"]
    assert [line for line in lines if line in titles] == titles
    assert any(line.startswith("yes   library") for line in lines)
