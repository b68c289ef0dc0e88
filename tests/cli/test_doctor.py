import errno
import json

import pytest

from tests.support.counting import need_perf, simulated_pmu
from tests.support.launch import PYXPHI, mpirun, run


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
    assert any("121.0 W, measured" in check["found"] for check in found["sensors"].values())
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


@pytest.mark.multirank
def test_it_speaks_once_for_a_job():
    # Open MPI gives each rank a terminal, which would bring colours.
    lines = run(*mpirun(2), *PYXPHI, "doctor", env={"TERM": "dumb"}).stdout.splitlines()
    titles = ["MPI", "Clock", "Sensors", "Counters", "Sampling", "Devices"]
    assert [line for line in lines if line in titles] == titles
    assert any(line.startswith("yes   library") for line in lines)
