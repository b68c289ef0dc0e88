"""`%%pyxphi` and the display of results, in a real Jupyter kernel."""

import pickle
import re
from types import SimpleNamespace

import pandas as pd
import pytest
from jupyter_client.manager import run_kernel

import pyxphi
from tests.support.browser import opened_page
from tests.support.needs import PROJECT_ROOT
from tests.support.pages import AWKWARD, write_small_run
from tests.test_manual import DOCS


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")

    def execute(cell):
        messages = []
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
        contents = [message["content"] for message in messages]
        return SimpleNamespace(
            status=reply["content"]["status"],
            shown=[each["data"] for each in contents if "data" in each],
            printed="".join(each.get("text", "") for each in contents),
            traceback="".join(line for each in contents for line in each.get("traceback", ())),
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(PROJECT_ROOT))
        patch.setenv("IPYTHONDIR", str(folder))
        with run_kernel(kernel_name="python3", cwd=folder) as kernel:
            assert execute("%load_ext pyxphi\nimport pyxphi, time").status == "ok"
            yield SimpleNamespace(execute=execute, folder=folder)


def test_the_manuals_cells(notebook):
    cells = re.findall(r"^```ipython\n(.*?)^```", (DOCS / "notebooks.md").read_text(), re.M | re.S)
    *_, recorded, printed = results = list(map(notebook.execute, cells))
    assert {each.status for each in results} == {"ok"}, results
    assert re.search(r"^multiply +20 +\d", recorded.shown[0]["text/plain"], re.M)
    assert '<td class="name">' in recorded.shown[0]["text/html"]
    energy = pyxphi.load(notebook.folder / "runs/cell").energy().set_index("region").energy_j
    shown_j = re.search(r"multiply +host +(\S+)", printed.printed)[1]
    assert float(shown_j) == pytest.approx(energy["multiply"], abs=1e-5)


def test_an_unmarked_cell_gets_its_lines_and_keeps_its_variables_and_result(notebook):
    notebook.execute("def spin(end):\n    while time.process_time() < end: 1 + 1")
    cell = notebook.execute("%%pyxphi\nspin(time.process_time() + 0.2)\nanswer = 42\nanswer + 1")
    report, result = cell.shown
    assert "while time.process_time() < end" in report["text/plain"]
    assert "\x1b" not in report["text/plain"]
    assert result["text/plain"] == "43"
    words = notebook.execute(
        "print(answer, *pyxphi_run.samples(by_line=False).function)"
    ).printed.split()
    assert (words[0], "spin" in words, "InteractiveShell.run_code" in words) == ("42", True, False)
    assert notebook.execute("pyxphi_run").shown[0] == report


def test_a_cell_that_fails_stops_the_notebook_and_keeps_its_run(notebook):
    cell = notebook.execute("%%pyxphi -o failed\nwith pyxphi.region('before'): pass\n1 / 0")
    assert (cell.status, "ZeroDivisionError" in cell.traceback) == ("error", True)
    assert "The program failed" in cell.shown[0]["text/plain"]
    assert pyxphi.load(notebook.folder / "failed").profile().calls.to_dict() == {"before": 1}


@pytest.mark.parametrize(
    ("line", "message"),
    [("--pgae", "unrecognized"), ("--sample-hz 0", "cannot be '0'"), ("-o taken", "taken")],
)
def test_a_wrong_line_runs_nothing_and_has_no_traceback(notebook, line, message):
    write_small_run(notebook.folder / "taken")
    cell = notebook.execute(f"%%pyxphi {line}\nprint('it ran')")
    assert (cell.status, cell.traceback, cell.shown) == ("error", "", [])
    assert message in cell.printed
    assert "it ran" not in cell.printed


def test_the_page_is_drawn_in_its_frame_and_names_stay_text(notebook, tmp_path):
    cell = notebook.execute(f"%%pyxphi --page\nwith pyxphi.region({AWKWARD!r}): time.sleep(0.1)")
    outputs = (each["text/html"] for each in (*cell.shown, *notebook.execute("pyxphi_run").shown))
    head = "<meta charset=utf-8><script>const pyxphi = {ready: Promise.resolve()}</script>"
    (tmp_path / "notebook.html").write_text(head + "".join(outputs))
    with opened_page(tmp_path / "notebook.html") as page:
        frame = page.frames[1]
        frame.evaluate("pyxphi.ready.then(() => true)")
        assert frame.locator("#timeline canvas").count()
        for document in (page, frame):
            assert document.locator("#regions-table td").first.inner_text() == AWKWARD


def test_printed_joules_are_not_cut_off_and_the_frame_is_otherwise_plain(tmp_path):
    energy = pyxphi.load(write_small_run(tmp_path)).energy()
    energy["mine"] = 7
    header, first, *_ = (line.split() for line in str(energy).splitlines())
    assert header == ["region", "scope", "energy_j", "low_j", "high_j", "method", "source", "mine"]
    assert (first[1], float(first[3])) == ("loop", pytest.approx(energy.energy_j[0]))
    assert "<img" not in energy._repr_html_()
    assert b"pyxphi" not in pickle.dumps(energy)
    assert type(energy[["region", "power_w"]]) is pd.DataFrame


def test_a_tilde_a_semicolon_and_await(notebook):
    notebook.execute(f"%env HOME={notebook.folder / 'home'}")
    assert len(notebook.execute("%%pyxphi -o ~/quiet\n6 * 7;").shown) == 1
    assert pyxphi.load(notebook.folder / "home/quiet").complete
    cell = notebook.execute("%%pyxphi\nimport asyncio\nawait asyncio.sleep(0)")
    assert (cell.traceback, "with pyxphi.record()" in cell.printed) == ("", True)
