"""Every output, of generated runs of every shape."""

import contextlib
import csv
import html
import json
import os
import re
import warnings

import numpy as np
import pytest

import pyxphi
from pyxphi.cli import main
from pyxphi.errors import UnavailableError
from pyxphi.report.exports import FORMATS
from pyxphi.report.renderers import page
from tests.support.generated_runs import write_generated_run

SEEDS = range(int(os.environ.get("PYXPHI_TEST_SEEDS", 40)))
TABLES = "profile butterfly events offloads energy procedure pop counters roofline samples"
MPI_TABLES = "traffic waits critical_path messages"


@pytest.fixture(autouse=True)
def without_plotlys_script(monkeypatch):
    monkeypatch.setattr(page, "get_plotlyjs", str)


def printed(capfd, *words):
    assert main([*map(str, words)]) == 0, capfd.readouterr().err
    return capfd.readouterr().out


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_no_output_fails(tmp_path, capfd, seed):
    folder, other = tmp_path / "run", tmp_path / "other"
    write_generated_run(folder, seed)
    write_generated_run(other, seed + 1)
    warnings.simplefilter("ignore", UserWarning)
    run = pyxphi.load(folder)
    names = list(run.summary()["regions"])
    region = names[np.random.default_rng(seed).integers(len(names))] if names and seed % 2 else None
    report = ["report", folder, *[f"--region={region}"] * bool(region)]

    summary = json.loads(printed(capfd, *report, "--json"), parse_constant=refuse)
    assert summary == json.loads(json.dumps(run.summary(region), allow_nan=False))
    short = printed(capfd, *report)
    whole = printed(capfd, *report, "--show", "all", "--html", tmp_path / "page.html")
    assert max(map(len, (short + whole).splitlines())) <= 80
    on_page = html.unescape((tmp_path / "page.html").read_text())
    assert "<img" not in (tmp_path / "page.html").read_text()
    assert [
        it for it in re.findall(r"(?<=\s)\d[\d,]*\.\d+(?=\s)", whole) if it not in on_page
    ] == []

    for name in TABLES.split():
        assert len(getattr(run, name)(region).columns)
    for name in MPI_TABLES.split():
        with contextlib.suppress(UnavailableError):
            assert len(getattr(run, name)(region).columns)
    assert "<img" not in run._repr_mimebundle_()["text/html"]
    assert "timeline" in pyxphi.figures(run, region)

    for name in FORMATS:
        printed(capfd, "export", folder, "--format", name, "-o", tmp_path / name)
    with (tmp_path / "csv").open(newline="") as file:
        assert len(list(csv.DictReader(file))) == len(run.events())
    assert json.loads((tmp_path / "perfetto").read_text(), parse_constant=refuse)["traceEvents"]
    assert (tmp_path / "otf2" / "traces.otf2").exists()

    compare = ["compare", folder, other, *["--weak"] * (seed % 2)]
    as_json = printed(capfd, *compare, "--json", "--html", tmp_path / "compare.html")
    for each in json.loads(as_json, parse_constant=refuse)["runs"]:
        figures = each.keys() - {"energy_source", "energy_covers"}
        assert {name for name in figures if each[name] is None} <= each["unavailable"].keys()
    assert max(map(len, printed(capfd, *compare).splitlines())) <= 80

    assert pyxphi.footprint([folder, other], pue=1.2)["runs"] == 2
    flags = ["--time-only"] * (seed % 2)
    status = main(["compare", "--baseline", str(folder), "--candidate", str(other), *flags])
    assert status == 0 or "error: " in capfd.readouterr().err
