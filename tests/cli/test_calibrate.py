"""How `pyxphi calibrate` refuses and stops. tests/calibration has what it measures."""

import signal
import time

import pytest

from pyxphi.calibration.destination import choose_destination
from tests.support import sysfs_tree
from tests.support.launch import PYXPHI, mpirun, run, started
from tests.support.needs import PROJECT_ROOT
from tests.support.power import wait_until


@pytest.fixture
def place(tmp_path):
    """An empty working folder on a node that has one power meter."""
    sysfs_tree.phi_file(tmp_path / "sys", 100)
    (tmp_path / "work").mkdir()
    env = {"PYXPHI_SYSFS": tmp_path / "sys", "PYTHONPATH": PROJECT_ROOT}
    return {"cwd": tmp_path / "work", "env": env}


def refusal(*command, **place):
    before = sorted(place["cwd"].iterdir())
    result = run(*command, status=2, timeout_s=15, **place)
    assert result.stdout == ""
    assert sorted(place["cwd"].iterdir()) == before
    (message,) = [line for line in result.stderr.splitlines() if "pyxphi:" in line]
    return message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--sysfs", "."], "no power sensor to calibrate (the CPU-time model is no measurement)"),
        (["--power", "off", "--json"], "no power sensor to calibrate (power is switched off)"),
        (["--duration-s", "5"], "--duration-s cannot be 5: use a number from 20"),
        (["-o", "old.json"], "old.json exists, and is never overwritten"),
        (["-o", "other.json"], "other-run exists, and is never overwritten"),
        (["-o", "other-run"], "name a file, such as other-run/node.json"),
        (["-o", "old.json/new.json"], "cannot create old.json/new-run: Not a directory"),
    ],
)
def test_it_refuses_before_any_load_and_leaves_nothing(place, flags, cause):
    (place["cwd"] / "old.json").write_text("{}")
    (place["cwd"] / "other-run").mkdir()
    assert cause in refusal(*PYXPHI, "calibrate", *flags, **place)


@pytest.mark.multirank
def test_it_refuses_several_ranks_once(place):
    assert "started on 2 ranks" in refusal(*mpirun(2), *PYXPHI, "calibrate", **place)


def test_the_default_place_is_a_free_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = choose_destination(None)
    first.create_folder()
    assert choose_destination(None).file.name == f"{first.file.stem}-2.json"


def test_ctrl_c_under_load_ends_it_and_leaves_nothing(place):
    with started(*PYXPHI, "calibrate", "--duration-s", 20, **place) as process:
        wait_until(lambda: list(place["cwd"].glob("*/rank-00000.h5")))
        time.sleep(3)  # The first steady run on all CPUs begins after 2.3 s.
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=8)
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert list(place["cwd"].iterdir()) == []
