"""Runs with something wrong in their folder."""

import json
import os
import shutil
from pathlib import Path

import h5py
import pytest

import pyxphi
from pyxphi.cli import main
from pyxphi.log.journal import UNFINISHED_LOG
from tests.support.synthetic import write_rank


def cut_short(path):
    path.write_bytes(path.read_bytes()[:1500])


def spoil_the_events(path):
    with h5py.File(path) as file:
        offset = file["events"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 6)
        file.write(b"\xff" * 8)


def name_an_unknown_path(path):
    with h5py.File(path, "r+") as file:
        file["events"][0, "path"] = 7


def swap_in_another_runs(path):
    write_rank(path.parent, 1, size=3, regions=[("work", 0, 9)], attrs={"/": {"run_id": "other"}})


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": cut_short,
    "not pyxphi's": lambda path: h5py.File(path, "w").close(),
    "spoilt inside": spoil_the_events,
    "with an unknown path": name_an_unknown_path,
    "without its journal": lambda path: shutil.copyfile(UNFINISHED_LOG, path),
    "another rank's": lambda path: shutil.copyfile(path.with_name("rank-00000.h5"), path),
    "another run's": swap_in_another_runs,
}


@pytest.fixture
def folder(tmp_path):
    for rank in range(3):
        write_rank(tmp_path, rank, size=3, regions=[("work", 0, rank + 1)])
    return tmp_path


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_is_named_and_the_other_ranks_are_reported(folder, damage, capfd):
    DAMAGE[damage](folder / "rank-00001.h5")
    assert main(["report", str(folder), "--json"]) == 0
    printed = capfd.readouterr()
    summary = json.loads(printed.out)
    assert "rank-00001.h5" in printed.err
    assert (summary["ranks"], summary["ranks_read"], summary["complete"]) == (3, 2, False)
    assert summary["regions"]["work"]["total_s"] == 4
    assert main(["report", str(folder)]) == 0
    assert "rank-00001.h5" in capfd.readouterr().out
    with pytest.warns(UserWarning, match="rank-00001.h5"):
        assert pyxphi.load(folder).profile().total_s["work"] == 4


def test_a_newer_format_is_refused(folder, capfd):
    with h5py.File(folder / "rank-00002.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert main(["report", str(folder)]) == 2
    assert "format_version 99" in capfd.readouterr().err


@pytest.mark.parametrize("verb", ["report", "recover"])
@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), (".", "holds no run")])
def test_a_folder_without_a_run(tmp_path, capfd, verb, name, cause):
    assert main([verb, str(tmp_path / name)]) == 2
    assert cause in capfd.readouterr().err


def test_a_folder_of_runs_points_to_the_newest(tmp_path, capfd):
    for name, age_s in (("a", 200), ("b", 100), ("c", 300)):
        write_rank(tmp_path / name)
        os.utime(tmp_path / name / "rank-00000.h5", (1000 - age_s,) * 2)
    assert main(["report", str(tmp_path)]) == 2
    assert f"the newest, {tmp_path / 'b'}" in capfd.readouterr().err


def test_no_file_stays_open(folder):
    run = pyxphi.load(folder)
    assert run.summary("work")["regions"]["work"]["total_s"] == 6
    assert not [fd for fd in Path("/proc/self/fd").iterdir() if folder in fd.resolve().parents]
