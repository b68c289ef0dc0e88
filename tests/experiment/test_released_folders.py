"""Sweep folders that a release wrote. They are never regenerated: later releases must open them.

Both ran solver.py, which sleeps for `tile` tenths of a second and fails if that is 3. `finished`
lacks only its page. `interrupted` was stopped in its second execution, whose run is left out.
"""

import json
import os
import tarfile
from pathlib import Path

import pytest

from pyxphi.cli import main
from pyxphi.experiment.storage import read_json, write_json
from tests.support.launch import PYTHON

ARCHIVE = Path(__file__).with_name("version-1.tar.xz")


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(PYTHON), prepend=os.pathsep)


def swept(capsys, *words):
    assert main(["sweep", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def assert_holds(now, then):
    """Later releases may add keys."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == pytest.approx(then)


def test_a_finished_sweep_gives_the_results_that_it_gave(capsys):
    then = read_json(Path("finished/results.json"))
    now = swept(capsys, "plan.toml", "-o", "finished", "--compare", "interrupted")
    assert (now["executions"], now["failed"], now["best"][0]["config"]) == (6, 2, {"tile": 1})
    for name in ("best", "configurations", "runs", "plan"):
        assert_holds(now[name], then[name])
    assert now["compared"][0]["tried"] == 1


def test_an_execution_that_finished_unobserved_is_read_from_its_logs(capsys):
    result = Path("finished/executions/00006/result.json")
    then = read_json(result)
    result.unlink()
    now = swept(capsys, "plan.toml", "-o", "finished")["runs"][-1]
    assert_holds(now, {name: then[name] for name in ("start_epoch_s", "time_s", "energy_j")})


@pytest.mark.parametrize("is_fixed", [True, False])
def test_an_unobserved_execution_keeps_what_became_of_its_frequency(capsys, is_fixed):
    folder = Path("finished/executions/00006")
    nodes = read_json(folder / "result.json")["node_names"] if is_fixed else ["another"]
    (folder / "result.json").unlink()
    write_json(folder / "task.json", read_json(folder / "task.json") | {"frequency_khz": 1_600_000})
    held = {"frequency_method": "cpufreq", "fixed_nodes": nodes}
    write_json(folder / "outcome.json", read_json(folder / "outcome.json") | held)
    now = swept(capsys, "plan.toml", "-o", "finished")["runs"][-1]
    assert (now["frequency_method"], now["status"] == "ok") == ("cpufreq", is_fixed)
    assert is_fixed or "where the frequency was not set" in now["reason"]


def test_an_interrupted_sweep_resumes(capsys):
    then = read_json(Path("interrupted/executions/00001/result.json"))
    kept, new = swept(capsys, "short-plan.toml", "-o", "interrupted")["runs"]
    assert kept["energy_j"] == then["energy_j"]
    assert (new["config"], new["status"]) == ({"tile": 2}, "ok")
    assert Path("interrupted/set-aside/00002-1/task.json").exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("sweep.json", {"format_version": 99}, "upgrade pyxphi"),
        ("executions/00001/result.json", [], "to run that execution again"),
        ("executions/00002/task.json", {}, "task.json is damaged"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(capfd, file, content, message):
    write_json(Path("interrupted", file), content)
    assert main(["sweep", "short-plan.toml", "-o", "interrupted"]) == 2
    assert message in capfd.readouterr().err
