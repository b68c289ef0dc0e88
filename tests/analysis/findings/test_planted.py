"""Real programs with one planted cause each, on a quiet machine and on a busy one."""

import contextlib

import pytest

from tests.support.planted import CPUS, PROGRAMS, busy_cpus, recorded

pytestmark = [
    pytest.mark.alone,
    pytest.mark.repeats_on_stall(limit_ms=5),
    pytest.mark.skipif(len(CPUS) < 2, reason="this machine has a single CPU"),
]

# What the finding must say besides its code.
WORDS = {
    "python-imbalance": "rank 1 spends",
    "python-large-messages": "within a node",
    "python-mpi-io": "MPI_File_",
    "python-checkpoints": "on rank 0",
    "python-window-lock": "MPI_Win_lock",
    "python-early-finalize": "rank 0 waits for the others in MPI_Finalize",
    "python-one-core": f"are bound to 1 (CPU {CPUS[0]})",
    "c-imbalance": "called from refine_mesh",
    "c-all-to-all": "MPI_Alltoall from program.c:",
    "c-too-many-threads": "CPUs, and",
    "fortran-imbalance": "rank 0 spends",
}


def findings_of(folder, name, machine):
    with machine:
        summary = recorded(folder, PROGRAMS[name]).summary()
    assert summary["unchecked"] == []
    for finding in summary["findings"]:
        assert "network" not in finding["text"] + finding["remedy"]
        assert finding["time_s"] == pytest.approx(finding["loss"] * summary["window_s"])
        assert finding["energy_j"] == pytest.approx(finding["loss"] * summary["energy"]["total_j"])
    return summary["findings"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_planted_cause_is_the_first_finding(tmp_path, name):
    findings, code = findings_of(tmp_path, name, contextlib.nullcontext()), PROGRAMS[name].code
    if code is None:
        assert findings == []
    else:
        assert findings[0]["code"] == code, findings
        assert WORDS.get(name, "") in findings[0]["text"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_on_a_busy_machine_only_starvation_comes_before_it(tmp_path, name):
    findings, code = findings_of(tmp_path, name, busy_cpus()), PROGRAMS[name].code
    starved = [each["text"] for each in findings if each["code"] == "cpu_starved"]
    others = [each["code"] for each in findings if each["code"] != "cpu_starved"]
    assert others[:1] == ([] if code in (None, "cpu_starved") else [code]), findings
    if code in (None, "cpu_starved"):
        assert ("other processes kept" if code is None else "waited for a CPU") in starved[0]
