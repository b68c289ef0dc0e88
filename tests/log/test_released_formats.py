"""Runs that a release wrote. These files are never regenerated: later releases must open them.

Both are two ranks of the same program. Each does five steps of `compute`, an offload `kernel` and
a `halo` exchange, and rank 0 of the second run is then killed inside `loop`.
"""

import tarfile
from pathlib import Path

import h5py
import pytest

import pyxphi
from pyxphi.cli import main
from pyxphi.log.journal import UNFINISHED_LOG
from pyxphi.log.schema import FORMAT_VERSION

ARCHIVE = Path(__file__).with_name("version-1.tar.xz")
# Seconds in `compute`, and modelled joules in all and in `loop`.
FIGURES = {
    "finished": (0.194935551, 6.6778281, 4.3951432),
    "killed": (0.185607985, 28.1575464, 26.1122752),
}


@pytest.fixture
def runs(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_opens_whole(folder, name):
    summary = pyxphi.load(folder).summary()
    calls = {region: figures["calls"] for region, figures in summary["regions"].items()}
    assert calls == {"loop": 2, "compute": 10, "kernel": 10, "halo": 10}
    assert (summary["complete"], summary["metadata"]) == (name == "finished", {"steps": 5})
    assert summary["offloads"]["kernel"]["bytes_to_device"] == 10 * 4096
    assert summary["regions"]["compute"]["counters"]["task-clock"] > 0
    assert len(pyxphi.load(folder).messages()) == 10
    loop_j = pyxphi.load(folder).summary("loop")["energy"]["total_j"]
    figures = (summary["regions"]["compute"]["total_s"], summary["energy"]["total_j"], loop_j)
    assert figures == pytest.approx(FIGURES[name], rel=1e-6)


def test_a_finished_run(runs):
    assert_opens_whole(runs / "finished", "finished")


def test_a_killed_run_as_it_is_and_recovered(runs):
    assert_opens_whole(runs / "killed", "killed")
    assert main(["recover", str(runs / "killed")]) == 0
    assert_opens_whole(runs / "killed", "killed")


def test_the_stand_in_for_an_unfinished_log_has_todays_version():
    with h5py.File(UNFINISHED_LOG) as file:
        assert file.attrs["format_version"] == FORMAT_VERSION
        assert b"pyxphi recover" in file.attrs["unfinished"]
