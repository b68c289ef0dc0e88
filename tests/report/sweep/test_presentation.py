import csv
from dataclasses import replace

import pytest

from pyxphi.experiment.plan.definition import Plan
from pyxphi.experiment.results import summarise
from pyxphi.report.sweep import files, text, wording
from tests.support.browser import column_texts, hover_text, opened_page, sort_by
from tests.support.sweeps import executions_of

NAMES = ["</script><b>x</b>", "=1+1", "[red]力\x1b[2J"]
PLAN = Plan(["solver"], system="<i>lab</i>", space={"solver": NAMES, "power_w": [10, 9]})


@pytest.fixture
def results():
    figures = [(1, 100), (2, 90), (3, 80), (4, 300), (5, 400)]
    outcomes = [[(s * k, j * k) for k in (0.99, 1, 1.01)] for s, j in figures] + [[None] * 3]
    configs = [{"solver": name, "power_w": watts} for name in NAMES for watts in (10, 9)]
    return summarise(
        PLAN, "grid", executions_of(zip(configs, outcomes, strict=True), source="modelled")
    )


def test_the_page(tmp_path, results):
    files.write_results(results, tmp_path, None)
    with opened_page(tmp_path / "results.html") as page:
        assert page.inner_text("h1").endswith("<i>lab</i>")
        assert "modelled power" in page.locator(".notice").first.inner_text()
        assert page.locator("#static-1-map-1 .xtick text").all_text_contents()[:2] == NAMES[:2]
        drawn = page.evaluate("document.getElementById('static-1-map-1').data[0].z")
        assert drawn == [[90, 300, None], [100, 80, 400]]
        front = page.locator("#static-1-front .trace").nth(1).locator(".point")
        assert front.count() == 3
        assert f"solver = {NAMES[0]}" in hover_text(page, front.first, "power_w = 10")
        sort_by(page, "static-1-table", "time (s)")
        assert column_texts(page, "static-1-table", 1) == ["10", "9", "10", "9", "10", "9"]
        assert page.locator("details pre").first.text_content() == "<b>why</b>"


def test_the_terminal_begins_with_the_caveat_and_keeps_names_as_text(tmp_path, results, capsys):
    results["runs"][-1]["reason"] = "\x1b]0;title\x07"
    text.print_results(results, tmp_path)
    shown = capsys.readouterr().out
    assert shown.startswith("The energy optima rest on modelled power")
    assert "80.00 ± 1.99" in shown
    assert "[red]力" in shown
    assert "\x1b" not in shown
    assert max(len(line) for line in shown.splitlines() if str(tmp_path) not in line) <= 80


def test_the_csv_holds_no_formula_and_no_ambiguous_column(tmp_path, results):
    files.write_results(results, tmp_path, None)
    with (tmp_path / "results.csv").open() as file:
        row = list(csv.DictReader(file))[2]
    assert row["solver"] != "=1+1" == row["solver"].lstrip("'")
    assert (row["parameter.power_w"], row["optimum_for"]) == ("10", "energy")
    assert float(row["power_w"]) == pytest.approx(80 / 3)


@pytest.mark.parametrize(
    "executions", [[], executions_of([({}, [None])]), executions_of([({}, [(1, None)])])]
)
def test_a_sweep_with_nothing_to_compare_is_still_reported(tmp_path, executions, capsys):
    empty = summarise(replace(PLAN, space={}), "model", executions)
    files.write_results(empty, tmp_path, None)
    text.print_results(empty, tmp_path)
    assert empty["best"][0]["energy_j"] is None
    assert "unfinished" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("seconds", "shown"), [(12.3, "12 s"), (600, "10 min"), (36_300, "10 h 05 min")]
)
def test_durations(seconds, shown):
    assert wording.duration_text(seconds) == shown
