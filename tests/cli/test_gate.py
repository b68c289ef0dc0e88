"""`pyxphi compare --baseline` and `pyxphi.compare`, on logs whose figures are known."""

import json
import shutil

import numpy as np
import pytest
from markdown_it import MarkdownIt

import pyxphi
from pyxphi.cli import main
from tests.support.launch import PYXPHI, mpirun, run
from tests.support.pages import AWKWARD, modelled_power
from tests.support.phases import power_log
from tests.support.repeats import counter, write_repeat
from tests.support.synthetic import write_rank
from tests.support.synthetic_devices import write_traced_rank

PROGRAM = {"force": (6, 200), "halo": (3, 100), "output": (1, 60)}


def write_group(folder, regions=PROGRAM, count=3, **more):
    """The repeats differ by 0.5 %, and their mean is `regions`."""
    folders = []
    for number, factor in enumerate(1 + 0.005 * (np.arange(count) - (count - 1) / 2)):
        scaled = {name: (seconds * factor, watts) for name, (seconds, watts) in regions.items()}
        folders.append(write_repeat(folder / str(number), scaled, **more))
    return folders


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return write_group(tmp_path_factory.mktemp("baseline"))


def words(baseline, candidate, *flags):
    return [
        "compare",
        "--baseline",
        *map(str, baseline),
        "--candidate",
        *map(str, candidate),
        *flags,
    ]


@pytest.mark.parametrize("limit", ["5", "5%", " 5.0 %"])
def test_a_hungrier_region_fails_in_joules_alone(baseline, tmp_path, capfd, limit):
    candidate = write_group(tmp_path, PROGRAM | {"force": (6, 224)})
    assert main(words(baseline, candidate, "--json", "--fail-above", limit)) == 1
    found = json.loads(capfd.readouterr().out)
    assert (found["verdict"], found["changed"]) == ("fail", ["force"])
    force, total = found["regions"]["force"], found["total"]["energy_j"]
    assert (force["energy_j"]["fails"], force["time_s"]["changed"]) == (True, False)
    assert force["energy_j"]["change_percent"] == pytest.approx(12, abs=0.1)
    assert [total[it]["mean"] for it in ("baseline", "candidate")] == pytest.approx(
        [1560, 1704], rel=1e-3
    )
    # Student's t for two degrees of freedom is 4.303.
    assert force["time_s"]["baseline"]["high"] == pytest.approx(6 + 4.303 * 0.03 / 3**0.5, abs=1e-4)
    assert found == pyxphi.compare(baseline, candidate, fail_above=limit).summary()


def test_the_verdict_names_the_region_and_not_its_parent(baseline, tmp_path, capfd):
    candidate = write_group(tmp_path, PROGRAM | {"halo": (3.36, 100), "output": (0.8, 60)})
    assert main(words(baseline, candidate, "--fail-above", "5")) == 1
    printed = " ".join(capfd.readouterr().out.split())
    assert "from the noise: halo (time +12.0 %, energy +12.0 %). Also changed: output (" in printed
    for flags in ([], ["--fail-above", "15"], ["--fail-above", "5", "--totals-only"]):
        assert main(words(baseline, candidate, *flags)) == 0
    assert main(words(baseline, candidate, "--fail-above", "5", "--region", "force")) == 0


def test_threads_that_speed_a_program_up_do_not_fail_it(tmp_path):
    def group(threads, each_s):
        for number, end_s in enumerate(each_s + np.array([0, 0.01, 0.02])):
            regions = [("work", 0, end_s, {"thread": thread}) for thread in range(threads)]
            write_rank(folder := tmp_path / f"{threads}-{each_s}-{number}", regions=regions)
            yield folder

    serial = list(group(1, 8))
    faster = pyxphi.compare(serial, group(4, 2.5), fail_above=5)
    assert (faster.verdict, faster.changed) == ("pass", ["work"])
    assert pyxphi.compare(serial, group(4, 8), fail_above=5).failed


def test_a_renamed_region_is_named_and_fails_nothing(baseline, tmp_path):
    renamed = {"forces": PROGRAM["force"], "halo": PROGRAM["halo"], "output": PROGRAM["output"]}
    result = pyxphi.compare(
        map(pyxphi.load, baseline), write_group(tmp_path, renamed), fail_above=5
    )
    assert (result.verdict, result.failed, set(result.changed)) == (
        "pass",
        False,
        {"force", "forces"},
    )
    assert "force (gone)" in repr(result)
    assert "forces (new)" in repr(result)


def test_too_few_repeats_exit_with_0_and_say_how_many_would_do(tmp_path, capfd):
    runs = [write_repeat(tmp_path / str(it), {"step": (it, 100)}) for it in (9.5, 10.5, 10.4, 11.6)]
    assert main(words(runs[:2], runs[2:], "--fail-above", "5")) == 0
    # The noise is 7.4 % and 7.7 %, so 22 repeats narrow the interval to 5 points.
    assert "About 22 repeats in each group would do" in " ".join(capfd.readouterr().out.split())


def test_kernels_are_compared(tmp_path):
    def group(name, gemm_s):
        for number, end_s in enumerate(gemm_s + np.array([0, 0.01, 0.02])):
            kernels = [("scale", 0, 0, 1), ("gemm", 1, 1, 1 + end_s)]
            write_traced_rank(folder := tmp_path / f"{name}{number}", kernels=kernels, end_s=10)
            yield folder

    result = pyxphi.compare(group("a", 4), group("b", 5), fail_above=5)
    assert (result.failed, result.changed) == (True, ["gemm"])
    assert "Only the time is compared" in repr(result)


def test_names_stay_text_in_markdown(tmp_path, capfd):
    name = f"a|b **c** `d` [e](f) @g #1 \\\n{AWKWARD}"
    groups = (write_group(tmp_path / str(it), {name: (it, 100)}) for it in (4, 5))
    assert main(words(*groups, "--markdown", "--fail-above", "5")) == 1
    tokens = MarkdownIt("commonmark").enable("table").parse(capfd.readouterr().out)
    inline = [each.children for each in tokens if each.type == "inline"]
    texts = ["".join(it.content for it in own if it.type == "text") for own in inline]
    assert texts.count(name.replace("\n", "\\n")) == 2
    markup = {it.content or it.type for own in inline for it in own if it.type != "text"}
    assert markup == {"<!---->", "strong_open", "strong_close"}


def with_a_gap(folder):
    series = counter(PROGRAM.values())
    kept = (series.time_ns < 2e9) | (series.time_ns > 20e9)
    cut = type(series)(
        **vars(series) | {"time_ns": series.time_ns[kept], "values": series.values[kept]}
    )
    write_rank(folder, end_s=10, **power_log([cut]))


GPU = {"name": "gpu", "scope": "accelerator", "device": "GPU-1"}
UNFIT = {
    "cut short": lambda it: write_repeat(it, PROGRAM, root={"complete": False}),
    "program failed": lambda it: write_repeat(it, PROGRAM, root={"failure": "exit with 3"}),
    "are 1 on 1 and 2 on 1": lambda it: write_repeat(it, PROGRAM, size=2),
    "has measured power of CPU packages and accel": lambda it: write_repeat(it, PROGRAM, ({}, GPU)),
    "has modelled power": lambda it: write_rank(it, end_s=10, **modelled_power(100, 10)),
    "has no power": lambda it: write_repeat(it, PROGRAM, ()),
    "has no readings for": with_a_gap,
    "holds no run": lambda it: it.mkdir(),
}


@pytest.mark.parametrize("reason", UNFIT)
def test_an_unfit_run_is_refused_by_name(baseline, tmp_path, capfd, reason):
    UNFIT[reason](odd := tmp_path / "odd")
    assert main(words(baseline[:1], [*baseline[1:], odd], "--fail-above", "5")) == 2
    printed = capfd.readouterr()
    assert (printed.out, reason in printed.err, str(odd) in printed.err) == ("", True, True)
    if "--time-only" in printed.err:
        assert main(words(baseline[:1], [*baseline[1:], odd], "--time-only")) == 0


def test_only_a_job_of_another_size_may_have_more_sensors(baseline, tmp_path):
    sockets = ({}, {"name": "package-1"})
    with pytest.raises(pyxphi.InputError, match=r"sensors differ: \S+ has 1, and \S+ has 2;"):
        pyxphi.compare(baseline, write_repeat(tmp_path / "same", PROGRAM, sockets))
    larger = pyxphi.compare(baseline, write_repeat(tmp_path / "larger", PROGRAM, sockets, size=2))
    assert larger.summary()["total"]["energy_j"]["change_percent"] == pytest.approx(100, abs=0.1)


def test_a_copy_is_no_repeat(baseline, tmp_path):
    original = write_repeat(tmp_path / "a", PROGRAM, root={"run_id": "1f"})
    with pytest.raises(pyxphi.InputError, match="are the same run"):
        pyxphi.compare(baseline, [original, shutil.copytree(original, tmp_path / "b")])
    with pytest.raises(pyxphi.InputError, match="are the same run"):
        pyxphi.compare(baseline, baseline[0])


def test_other_cpus_are_a_caveat(baseline, tmp_path):
    candidate = write_group(tmp_path, root={"cpu": "another"})
    assert "different CPUs" in pyxphi.compare(baseline, candidate).summary()["caveats"][0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name the runs"),
        ("--baseline a", "name the runs"),
        ("a b --fail-above 0", "--fail-above is for two groups"),
        ("a --baseline b --candidate c", "--baseline is for two groups"),
        ("--baseline a --candidate b --weak", "--weak is for scaling"),
        *(
            (f"--baseline a --candidate b --fail-above={it}", repr(it))
            for it in ("-1", "nan", "2,5", "")
        ),
    ],
)
def test_a_wrong_command_is_refused(capfd, line, message):
    assert main(["compare", *line.split()]) == 2
    assert message in capfd.readouterr().err


@pytest.mark.multirank
def test_under_a_launcher_it_speaks_once_and_fails(baseline, tmp_path):
    candidate = write_group(tmp_path, PROGRAM | {"force": (7, 200)})
    done = run(*mpirun(2), *PYXPHI, *words(baseline, candidate, "--fail-above", "5"), status=1)
    assert done.stdout.count("FAIL: ") == 1
