"""Debian's LAMMPS, unchanged: the samples against its own timers, and its page in a browser."""

import re

import pytest

import pyxphi
from tests.support.browser import column_texts, opened_page
from tests.support.launch import PYXPHI, run
from tests.support.native import launcher, record
from tests.support.needs import PROJECT_ROOT, need_program

pytestmark = [pytest.mark.alone, pytest.mark.repeats_on_stall(limit_ms=5)]

# The functions that LAMMPS's time step calls under each of its timers.
TIMED = {
    "Pair": r"PairLJCut::compute\(",
    "Neigh": r"Neighbor::(build|decide)\(",
    "Comm": r"CommBrick::(forward_comm\(int|reverse_comm\(\)|exchange\(|borders\()",
}


@pytest.fixture
def lammps(tmp_path):
    words = (need_program("lmp", "lammps"), "-in", PROJECT_ROOT / "docs/examples/melt.in")
    return record(tmp_path, *words, launcher=launcher("openmpi", 2))


def test_the_shares_agree_with_its_timers_and_the_page_shows_them(lammps, tmp_path):
    done, recorded = lammps
    summary = recorded.summary()
    shares = {it["function"]: it["total_share"] for it in summary["samples"]["functions"]}
    loop = shares["LAMMPS_NS::Verlet::run(int)"]
    for timer, pattern in TIMED.items():
        percent = float(re.search(rf"^{timer} .*\| +(\S+)$", done.stdout, re.MULTILINE)[1])
        sampled = sum(share for name, share in shares.items() if re.search(pattern, name))
        assert 100 * sampled / loop == pytest.approx(percent, abs=3), timer
    assert summary["findings"][0]["code"] == "load_imbalance"
    assert "PairLJCut::compute" in summary["findings"][0]["text"]
    joules = recorded.function_energy().set_index("function")["energy_j"]
    assert joules["LAMMPS_NS::Verlet::run(int)"] == pytest.approx(
        loop * summary["energy"]["total_j"], rel=0.1
    )
    assert 0 < summary["energy"]["in_mpi"]["host"]["energy_j"] < summary["energy"]["total_j"] / 2

    figures = pyxphi.figures(recorded)
    for name in ("timeline", "energy", "time_by_rank", "flame_graph"):
        assert "PairLJCut" in figures[name].to_json(), name
    run(*PYXPHI, "report", recorded.folder, "--html", tmp_path / "page.html")
    with opened_page(tmp_path / "page.html") as page:
        assert any("PairLJCut::compute" in it for it in column_texts(page, "by-function-table", 0))
        assert "Lanes show sampled functions" in page.locator("#timeline").inner_text()
        assert page.locator("#functions .js-plotly-plot").count() >= 2
        assert "Mark some code" not in page.locator("body").inner_text()
