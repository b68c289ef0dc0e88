import json
import os
import pty
import re
import select
import subprocess
import sys

import pytest

import pyxphi
from pyxphi.cli.main import main
from tests.support.launch import PYXPHI, run, write_script
from tests.support.mpi_logs import exchange, startup, write_programs
from tests.support.pages import write_small_run, write_steps
from tests.support.synthetic import write_rank


def sections_of(folder, *flags):
    assert main(["report", str(folder), "--html", str(folder / "page.html"), *flags]) == 0
    page = (folder / "page.html").read_text()
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL))


def test_a_section_without_data_is_one_line_that_says_how_to_get_it(tmp_path):
    write_rank(tmp_path, end_s=1)
    sections = sections_of(tmp_path)
    remedies = {
        "regions": "pyxphi.region",
        "functions": "--sample",
        "kernels": "CUPTI",
        "energy": "--power",
        "sensors": "--power",
        "offloads": "pyxphi.offload",
        "pop": "mpirun",
        "mpi": "mpirun",
        "resources": "record again",
        "counters": "--counters",
        "roofline": "--roofline",
        "lines": "--sample",
        "profile": "pyxphi.region",
        "butterfly": "pyxphi.region",
    }
    assert list(sections) == [
        "overview",
        "findings",
        "timeline",
        *remedies,
        "procedure",
        "footprint",
        "run",
    ]
    for name, remedy in remedies.items():
        assert re.fullmatch(rf'<p class="absent">.*{remedy}.*</p>', sections[name].strip()), name


def test_modelled_energy_is_labelled_wherever_it_appears(tmp_path):
    with pyxphi.record(tmp_path, power="model", power_period_ms=2), pyxphi.region("work"):
        sum(range(3_000_000))
    sections = sections_of(tmp_path)
    assert re.search(r'"value">[0-9.]+ J \(modelled', sections["overview"])
    for name in ("regions", "energy", "sensors", "procedure"):
        assert "J (modelled)" in sections[name], name
    figures = pyxphi.figures(tmp_path)
    assert figures["timeline"].data[-1].name.endswith("(modelled)")
    assert figures["energy"].data[0].name == "host (modelled)"


def test_the_roofline_and_the_hot_lines_of_a_real_program(tmp_path):
    program = """
        import time, pyxphi
        until_s = time.process_time() + 0.3
        with pyxphi.region("sum", flops=4e6, bytes=2e6):
            while time.process_time() < until_s:
                sum(range(10_000))  # <b>hot
    """
    script, folder = write_script(tmp_path, program), tmp_path / "run"
    run(*PYXPHI, "record", "--roofline", "--sample", "-o", folder, script)
    sections = sections_of(folder)
    assert "# &lt;b&gt;hot" in sections["lines"]
    assert "roofline-plot" in sections["roofline"]
    roof, point = pyxphi.figures(folder)["roofline"].data
    assert roof.y[0] < roof.y[1] == pytest.approx(roof.y[2])
    assert point.x == (2,)


def test_json_and_a_page_come_from_one_command(tmp_path, capsys):
    sections_of(write_small_run(tmp_path), "--json", "--region", "force")
    assert json.loads(capsys.readouterr().out)["window_s"] == 2
    assert "inside force" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--html", "rank-00000.h5"], "never overwritten"),
        (["--html", "."], "cannot write"),
        (["--html", "page.html", "--span", "3"], "not FROM:TO"),
        (["--html", "page.html", "--span", "4:2"], "holds none"),
        (["--span", "1:2"], "give --html"),
    ],
)
def test_bad_flags_are_refused_and_leave_nothing(tmp_path, monkeypatch, capfd, flags, cause):
    write_rank(tmp_path, regions=[("a", 0, 10)])
    monkeypatch.chdir(tmp_path)
    assert main(["report", ".", *flags]) == 2
    assert cause in capfd.readouterr().err
    assert os.listdir() == ["rank-00000.h5"]


def test_python_gets_the_figures_with_the_runs_numbers(tmp_path):
    with pytest.warns(UserWarning, match="killed"):
        figures = pyxphi.figures(pyxphi.load(write_small_run(tmp_path)))
    assert list(figures) == ["timeline", "time_by_rank", "flame_graph", "energy"]
    assert figures["timeline"].layout.yaxis.ticktext == ("rank 0", "gpu", "rank 1", "gpu")
    assert list(figures["time_by_rank"].data[0].x) == [4, 5]
    # For the last 2 s, only one of the node's two ranks is in the loop.
    assert figures["energy"].data[0].x[0] == pytest.approx(8 * 120 + 2 * 60)
    assert figures["flame_graph"].data[0].values[0] == 18e9


def test_a_figure_of_many_calls_says_that_it_is_aggregated(tmp_path):
    write_steps(tmp_path, steps=10_000)
    assert "aggregated" in pyxphi.figures(tmp_path)["timeline"].layout.xaxis.title.text
    close_up = pyxphi.figures(tmp_path, span_s=(0.000_999_9, 0.001_009_9))["timeline"]
    assert {bars.name: len(bars.x) for bars in close_up.data} == {"step": 1, "a": 1, "b": 1}


def test_traffic_and_scaling_figures(tmp_path):
    pair = [[startup(), exchange(4, 5, peer, size)] for peer, size in ((1, 100), (0, 700))]
    two = write_programs(tmp_path / "two", pair, end_s=5)
    sent = pyxphi.figures(two)["traffic"].data[0].z
    assert (sent[0][1], sent[1][0]) == (100, 700)
    one = write_programs(tmp_path / "one", [[startup()]], end_s=8)
    assert pyxphi.scaling_figures([one, two])["speedup"].data[0].y == (1, 1.6)
    assert pyxphi.scaling_figures([two, two])["runtime"].data[0].type == "bar"
    with pytest.raises(pyxphi.InputError, match="a list of runs"):
        pyxphi.scaling_figures(one)


def test_progress_shows_on_a_terminal_and_is_erased():
    program = (
        "from pyxphi.cli.progress import showing_progress\n"
        "with showing_progress() as now: now('summing'); input()"
    )
    terminal, its_other_end = pty.openpty()
    command, env = [sys.executable, "-c", program], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=its_other_end, env=env) as child:
        shown = b""
        while b"summing" not in shown:
            assert select.select([terminal], [], [], 100)[0]
            shown += os.read(terminal, 1000)
        child.communicate(b"\n")
    while select.select([terminal], [], [], 0.2)[0]:
        shown += os.read(terminal, 1000)
    os.close(terminal)
    os.close(its_other_end)
    assert shown.endswith(b"summing\r\x1b[K")
