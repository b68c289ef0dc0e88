import csv

import pytest

from pyxphi.cli import main
from tests.support.synthetic import write_rank

NAMES = ["=1+1", " @x", 'a,"b";c', "[bold]力[/bold]", "line\nbreak", "\x1b[2J", "long" * 40]


@pytest.fixture
def folder(tmp_path):
    regions = [(name, index, index + 0.000000001) for index, name in enumerate(NAMES)]
    write_rank(tmp_path / "run", regions=regions)
    return str(tmp_path / "run")


def test_csv_is_exact_and_names_stay_text(folder, tmp_path):
    assert main(["export", folder, "--format", "csv", "-o", str(tmp_path / "out.csv")]) == 0
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["region"] for row in rows] == ["'=1+1", "' @x", *NAMES[2:]]
    assert (rows[3]["start_s"], rows[3]["end_s"]) == ("3.000000000", "3.000000001")


@pytest.mark.parametrize("target", ["run/rank-00000.h5", "run", "run/rank-00000.h5/x"])
def test_an_export_never_replaces_a_log(folder, tmp_path, target):
    before = (tmp_path / "run" / "rank-00000.h5").read_bytes()
    assert main(["export", folder, "--format", "csv", "-o", str(tmp_path / target)]) == 2
    assert (tmp_path / "run" / "rank-00000.h5").read_bytes() == before


@pytest.mark.parametrize("flags", [[], ["--show", "all"]])
def test_the_terminal_report_fits_80_columns_and_names_stay_text(folder, capfd, flags):
    assert main(["report", folder, *flags]) == 0
    text = capfd.readouterr().out
    assert max(len(line) for line in text.splitlines()) <= 80
    assert "\x1b" not in text
    for shown in ("[bold]力[/bold]", "line\\nbreak", "\\x1b[2J", "1.000e-09"):
        assert shown in text
