import re

import pytest

import pyxphi
from tests.support.launch import PYTHON, PYXPHI, mpirun, run
from tests.support.needs import PROJECT_ROOT, need_program

EXAMPLES = PROJECT_ROOT / "docs" / "examples"
PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_reference_lists_every_public_name():
    reference = (PROJECT_ROOT / "docs" / "reference.md").read_text()
    assert [name for name in pyxphi.__all__ if f"`{name}" not in reference] == []


@pytest.mark.multirank
def test_the_guides_program_is_read_by_plain_h5py_and_h5dump(tmp_path):
    run(*mpirun(2), *PYXPHI, "record", "-o", tmp_path, EXAMPLES / "heat.py")
    printed = run(PYTHON, EXAMPLES / "read_log.py", tmp_path).stdout
    seconds = [float(found) for found in re.findall(r"diffuse: (\S+) s", printed)]
    by_rank = pyxphi.load(tmp_path).profile(by_rank=True)
    assert seconds == pytest.approx(by_rank[by_rank.region == "diffuse"].total_s.tolist(), abs=1e-6)
    assert re.search(r"sensor \S+: [1-9]\d* readings \(time_ns: ns", printed)
    dump = run(need_program("h5dump", "hdf5-tools"), tmp_path / "rank-00000.h5").stdout
    assert '"diffuse"' in dump
