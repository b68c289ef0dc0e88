import csv
import itertools
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from pyxphi.experiment.plan.definition import Plan
from pyxphi.experiment.presentation import files, phrases
from pyxphi.experiment.presentation.document import results_document
from pyxphi.experiment.records import Code, Notice
from pyxphi.experiment.results import summarise
from pyxphi.report.renderers.terminal import text_of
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


def terminal_of(results):
    return text_of(results_document(results, Path("results.html"))).splitlines()


def test_the_page(tmp_path, results):
    files.write_results(results, tmp_path, None)
    with opened_page(tmp_path / "results.html") as page:
        assert page.inner_text("h1").endswith("<i>lab</i>")
        assert "modelled power" in page.locator(".notice").first.inner_text()
        assert page.locator("#static-1-map-1-plot .xtick text").all_text_contents()[:2] == NAMES[:2]
        drawn = page.evaluate("document.getElementById('static-1-map-1-plot').data[0].z")
        assert drawn == [[90, 300, None], [100, 80, 400]]
        front = page.locator("#static-1-front-plot .trace").nth(1).locator(".point")
        assert front.count() == 3
        assert f"solver = {NAMES[0]}" in hover_text(page, front.first, "power_w = 10")
        sort_by(page, "static-1-table", "time s")
        assert column_texts(page, "static-1-table", 1) == ["10", "9", "10", "9", "10", "9"]
        assert page.locator("details pre").first.text_content() == "<b>why</b>"


def test_the_terminal_begins_with_the_caveat_and_keeps_names_as_text(results):
    runs = [*results.runs[:-1], replace(results.runs[-1], reason="\x1b]0;title\x07")]
    lines = terminal_of(replace(results, runs=runs))
    shown = "\n".join(lines)
    assert "\n! The energy optima rest on modelled power" in shown.split("\n\n")[0]
    assert "80.00 ± 1.99 J (modelled)" in shown
    assert "[red]力" in shown
    assert "\x1b" not in shown
    assert max(map(len, lines)) <= 80


def test_every_card_gives_what_its_optimum_costs_otherwise(results):
    energy, time, edp = results_document(results).chapters[0].blocks[0].cards
    assert energy.details[1:] == [
        "time 3.000 ± 0.075 s, 200.0 % slower than the fastest",
        "EDP 240.0 ± 11.9 J·s (modelled)",
    ]
    assert time.details[1:] == ["energy 100.0 ± 2.5 J (modelled)", "EDP 100.0 ± 5.0 J·s (modelled)"]
    assert edp.details[2] == "time 1.000 ± 0.025 s, the fastest"


def test_a_partial_energy_is_labelled_everywhere(tmp_path):
    plan = Plan(["solver"], repeats=1, system="here", space={"x": [1, 2]})
    first, second = executions_of([({"x": 1}, [(2, 10)]), ({"x": 2}, [(1, 50)])])
    other = summarise(replace(plan, system="there"), "grid", [replace(second, source="modelled")])
    results = summarise(plan, "grid", [replace(first, energy_lacks=["A."]), second], [other])
    files.write_results(results, tmp_path, None)
    with opened_page(tmp_path / "results.html") as page:
        assert column_texts(page, "optima-table", 2) == ["10.00 (partial)", "50.00 (modelled)"]
        assert column_texts(page, "static-1-table", 1) == ["10.00 (partial)", "50.00"]
        card = page.locator(".card").first.inner_text()
        assert "10.00 J (partial)" in card
        assert "part of its energy is missing" in card
        titles = page.locator(".gtitle").all_text_contents()
        assert titles == ["energy J (partial)", "time s", "EDP J·s (partial)"]
        assert page.text_content("#static-1-front-plot .ytitle") == "energy J (partial)"
        shown = page.inner_text("main")
    assert "`" not in shown
    assert re.search(r"\b1 shuffled round\b", shown)
    assert json.loads((tmp_path / "results.json").read_text())["best"][0]["partial"] is True
    with (tmp_path / "results.csv").open() as file:
        assert [row["partial"] for row in csv.DictReader(file)] == ["true", "false"]


def test_long_values_get_labels_that_differ_and_do_not_overlap(tmp_path):
    meshes = [f"/scratch/project/meshes/{n}/refined/level-three/mesh.h5" for n in range(12)]
    plan = Plan(["solver"], space={"mesh": meshes})
    executions = executions_of(({"mesh": mesh}, [(1, 1 + n)]) for n, mesh in enumerate(meshes))
    files.write_results(summarise(plan, "grid", executions), tmp_path, None)
    with opened_page(tmp_path / "results.html") as page:
        ticks = page.locator("#static-1-map-1-plot .xtick text")
        assert all(f"/{n}/" in text for n, text in enumerate(ticks.all_text_contents()))
        boxes = [tick.bounding_box() for tick in ticks.all()]
    assert len(boxes) == 12
    assert all(one["x"] + one["width"] <= other["x"] for one, other in itertools.pairwise(boxes))


def test_the_page_has_all_that_the_terminal_has(results):
    brief = results_document(results, Path("results.html"))
    whole = results_document(results)
    assert (brief.title, brief.subtitle, brief.caveats) == (
        whole.title,
        whole.subtitle,
        whole.caveats,
    )
    on_page = [block for chapter in whole.chapters for block in chapter.blocks]
    *shown, path = (block for chapter in brief.chapters for block in chapter.blocks)
    assert path.text == "results.html"
    assert all(block in on_page for block in shown)


@pytest.mark.parametrize("code", Code)
def test_every_notice_has_a_sentence(code):
    assert not re.search(
        r"\b1 executions (to|is)", phrases.notice_text(Notice(code, 1, 1, (7, 8, 9)))
    )


@pytest.mark.parametrize(
    ("count", "sentence"),
    [
        (1, "1 of 3 executions failed and is left out."),
        (2, "2 of 3 executions failed and are left out."),
    ],
)
def test_a_notice_agrees_with_its_count(count, sentence):
    assert phrases.notice_text(Notice(Code.FAILURES, count, 3)) == sentence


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
def test_a_sweep_with_nothing_to_compare_is_still_reported(tmp_path, executions):
    empty = summarise(replace(PLAN, space={}), "model", executions)
    files.write_results(empty, tmp_path, None)
    assert json.loads((tmp_path / "results.json").read_text())["best"][0]["energy_j"] is None
    assert "unfinished" in " ".join(terminal_of(empty))


@pytest.mark.parametrize(
    ("seconds", "shown"), [(12.3, "12 s"), (600, "10 min"), (36_300, "10 h 05 min")]
)
def test_durations(seconds, shown):
    assert phrases.duration_text(seconds) == shown
