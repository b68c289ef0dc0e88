import os
import re
import shlex
import shutil
import tomllib
from dataclasses import fields

import pytest

import pyxphi
from pyxphi.cli import comd, main
from pyxphi.cli.main import VERBS
from pyxphi.recording.options import Options
from pyxphi.report.loaded_run import Run
from tests.support import native
from tests.support.launch import PYTHON, PYXPHI, mpirun, run
from tests.support.needs import PROJECT_ROOT, need_program

DOCS = PROJECT_ROOT / "docs"
README = PROJECT_ROOT / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def code_blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def follow(page, folder):
    """Types a page's code as it stands, but for the install, which .ci/run does.

    Native programs get Debian's Open MPI, which its LAMMPS is built with.
    """
    (folder / "docs").symlink_to(DOCS)
    programs = folder / "bin"
    programs.mkdir()
    for name, words in {
        "mpirun": mpirun(1)[:-2],
        "pyxphi": PYXPHI,
        "native/mpirun": native.launcher("openmpi", 1)[:-2],
        "native/mpicc": ["mpicc.openmpi"],
        "native/mpifort": ["mpifort.openmpi"],
    }.items():
        (programs / name).parent.mkdir(exist_ok=True)
        command = shlex.join([shutil.which(words[0]) or words[0], *words[1:]])
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": PROJECT_ROOT}
    printed = ""
    for language, code in code_blocks(page):
        if language == "sh" and not code.startswith("scripts/"):
            if re.search(r"\b(lmp|mpicc|mpifort)\b", code):
                need_program("lmp", "lammps"), need_program("mpifort.openmpi", "libopenmpi-dev")
                code = f"PATH={programs / 'native'}:$PATH\n{code}"
            printed += run("bash", "-ec", code, cwd=folder, env=env).stdout
        elif language == "python":
            printed += run(PYTHON, "-c", "import pyxphi\n" + code, cwd=folder, env=env).stdout
    return printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"(docs/{page.name})" not in README.read_text()] == []


def test_the_reference_lists_every_public_name():
    methods = [name for name in dir(Run) if not name.startswith("_")]
    options = [option.name for option in fields(Options)]
    names = [*pyxphi.__all__, *methods, *options, *(f"pyxphi {verb}" for verb in VERBS)]
    reference = (DOCS / "reference.md").read_text()
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def test_the_download_for_a_cluster_lists_every_dependency():
    settings = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())
    needed = settings["build-system"]["requires"] + settings["project"]["dependencies"]
    (command,) = [code for _, code in code_blocks(DOCS / "installing.md") if "download" in code]
    assert {re.match(r"[\w-]+", each)[0].lower() for each in needed} <= set(command.split())


def test_every_flag_in_the_manual_exists(capsys):
    text = "\n".join(page.read_text() for page in PAGES)
    commands = re.findall(rf"\bpyxphi[ .](run|{'|'.join(VERBS)}) ([^`#\n]*)", text)
    assert len(commands) > 50
    for verb, words in commands:
        with pytest.raises(SystemExit):
            comd.main(["--help"]) if verb == "run" else main([verb, "--help"])
        known = re.findall(r"--[\w-]+", capsys.readouterr().out)
        own_words = re.split(r"\S+\.py\b|\)", re.sub(r"\"[^\"]*\"", "", words))[0]
        assert set(re.findall(r"--[\w-]+", own_words)) <= set(known), f"{verb} {words}"


def test_the_tutorial(tmp_path):
    printed = follow(DOCS / "tutorial.md", tmp_path)
    assert len(set(re.findall(r"^area 1\.5\d\d$", printed, re.MULTILINE))) == 1
    assert "8 executions" in printed
    # The lesson must hold also while other tests take the CPUs.
    assert re.search(r"^[12]\. Load balance [4-6]\d %: rank 0 .* in count_inside", printed, re.M)
    blocks, cyclic = re.search(r"^ +Load balance +(\S+) +(\S+)$", printed, re.M).groups()
    assert float(cyclic) > float(blocks)
    profile = pyxphi.load(tmp_path / "runs/cyclic").profile(by_rank=True)
    assert profile[profile.region == "count_inside"].calls.tolist() == [50, 50]


def test_the_table_of_json_keys_has_those_of_a_report(tmp_path):
    run(*PYXPHI, "record", "-o", tmp_path / "run", DOCS / "examples/smooth.py", "float32")
    summary = pyxphi.load(tmp_path / "run").summary()
    keys = [*summary, *summary["regions"]["sort"], *summary["energy"], *summary["pop"]]
    table = (DOCS / "json.md").read_text()
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", table)] == []


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 25_000


@pytest.mark.multirank
def test_the_readmes_run_is_read_by_plain_h5py_and_h5dump(tmp_path):
    assert "diffuse" in follow(README, tmp_path)
    folder = tmp_path / "runs/heat"
    printed = run(PYTHON, DOCS / "examples/read_log.py", folder).stdout
    seconds = [float(found) for found in re.findall(r"diffuse: (\S+) s", printed)]
    by_rank = pyxphi.load(folder).profile(by_rank=True)
    assert seconds == pytest.approx(by_rank[by_rank.region == "diffuse"].total_s.tolist(), abs=1e-6)
    assert re.search(r"sensor \S+: [1-9]\d* readings \(time_ns: ns", printed)
    dump = run(need_program("h5dump", "hdf5-tools"), folder / "rank-00000.h5").stdout
    assert '"diffuse"' in dump


def test_the_page_on_c_and_fortran(tmp_path):
    printed = follow(DOCS / "native.md", tmp_path)
    assert all(
        words in printed for words in ("PairLJCut::compute", "last change", "pi is 3.141593")
    )
    calls = pyxphi.load(tmp_path / "runs/relax").profile().calls
    assert calls.to_dict() == {"relax": 400, "converge": 400}
    assert pyxphi.load(tmp_path / "runs/integrate").profile().calls.to_dict() == {"sum": 2}


def test_the_page_on_the_gate(tmp_path):
    printed = follow(DOCS / "gate.md", tmp_path)
    # A busy machine may hide the rise, but the command and Python must agree on it.
    verdict = re.search(r"^(FAIL|PASS|UNDECIDED): ", printed, re.MULTILINE)[1].lower()
    assert printed.splitlines()[-1].startswith(f"{verdict} [")
    assert ("status 1" in printed) == (verdict == "fail")
    assert len(re.findall(r"^  smooth .*\d to [+-]\d", printed, re.MULTILINE)) == 2


def test_the_page_on_the_footprint(tmp_path):
    printed = follow(DOCS / "footprint.md", tmp_path)
    runs = map(pyxphi.load, (tmp_path / "runs/paper").iterdir())
    kwh = sum(run.summary()["energy"]["total_j"] for run in runs) / 3.6e6
    co2_kg = float(re.search(r"^CO2 +(\S+) kg", printed, re.MULTILINE)[1])
    assert co2_kg == pytest.approx(kwh * 1.3 * 0.38, rel=0.005)
