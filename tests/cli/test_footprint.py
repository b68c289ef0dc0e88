"""`pyxphi footprint`, and the footprint in a report, on logs whose figures are known."""

import json
import os
import shutil

import pytest

import pyxphi
from pyxphi.cli import main
from tests.support.launch import PYXPHI
from tests.support.pages import modelled_power
from tests.support.phases import power_log
from tests.support.repeats import counter, write_repeat
from tests.support.sweeps import sweep_json, write_plan
from tests.support.synthetic import write_rank
from tests.support.sysfs_tree import write

PROGRAM = {"solve": (27, 100), "output": (9, 100)}  # 0.01 hours and 0.001 kWh
CORES = {"cpu_affinity": [0, 1, 4, 5], "cpu_siblings": [[0, 4], [1, 5]], "cpu": "Some CPU"}
FACTORS = ["--pue", "1.5", "--carbon-g-per-kwh", "400", "--price-per-kwh", "0.2"]
KEYS = ("kwh", "facility_kwh", "co2_kg", "cost", "core_hours", "node_hours")


@pytest.fixture
def printed(capfd):
    def of(*words):
        assert main([*map(str, words)]) == 0
        return capfd.readouterr().out

    return of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_repeat(tmp_path_factory.mktemp("run"), PROGRAM, root=CORES, size=2)


def figures(footprint):
    return [footprint[key] for key in KEYS]


def test_a_reports_footprint_follows_from_the_users_factors(folder, printed):
    report = json.loads(printed("report", folder, "--json", *FACTORS))
    found = report["footprint"]
    assert figures(found) == pytest.approx([0.001, 0.0015, 0.0006, 0.0003, 0.02, 0.01], rel=1e-4)
    assert found["kwh"] == report["energy"]["total_j"] / 3.6e6
    assert (found["source"], found["partial"], found["unavailable"]) == ("measured", [], {})
    assert found == json.loads(printed("footprint", folder, "--json", *FACTORS))
    assert found == pyxphi.footprint(folder, pue=1.5, carbon_g_per_kwh=400, price_per_kwh=0.2)
    assert "0.000600 kg" in printed("report", folder, *FACTORS)
    for words in (
        "The run took 36.0 s on 1 node (Some CPU), or 0.0100 node-hours and 0.0200 core-hours",
        "of the cores that the processes were allowed to use",
        "was measured with pyxphi as 0.00100 kWh. It covers CPU packages, but not DRAM,",
        "PUE of 1.5, that energy comes to 0.00150 kWh, which means 0.000600 kg of CO2 at 400 g/kWh",
    ):
        assert words in found["methods"]


def test_a_region_has_its_own_footprint(folder, printed):
    found = json.loads(printed("report", folder, "--json", "--region", "output"))["footprint"]
    assert (found["kwh"], found["node_hours"]) == pytest.approx((0.00025, 0.0025), rel=1e-3)
    assert found["methods"].startswith('The region "output" took 9.00 s')


@pytest.mark.parametrize(
    ("given", "known"),
    [({}, []), ({"carbon_g_per_kwh": 400, "price_per_kwh": 1}, []), ({"pue": 1}, ["facility_kwh"])],
)
def test_no_factor_has_a_default(folder, given, known):
    found = pyxphi.footprint(folder, **given)
    assert [key for key in KEYS[1:4] if found[key] is not None] == known
    assert all("give --" in found["unavailable"][key]["remedy"] for key in {*KEYS[1:4]} - {*known})
    assert "CO2" not in found["methods"]


@pytest.mark.parametrize(
    "flag", ["--pue=0.9", "--pue=1,3", "--pue=nan", "--price-per-kwh=-1", "--carbon-g-per-kwh=inf"]
)
@pytest.mark.parametrize("verb", ["report", "footprint"])
def test_an_impossible_factor_is_refused(folder, capfd, verb, flag):
    assert main([verb, str(folder), flag]) == 2
    assert f"cannot be {flag.partition('=')[2]!r}; give a number from" in capfd.readouterr().err


def test_each_run_counts_once_however_it_is_named(tmp_path):
    first = write_repeat(tmp_path / "a", PROGRAM, root={"run_id": "1", **CORES})
    second = write_repeat(tmp_path / "deep/er/b", PROGRAM, root={"run_id": "2", **CORES})
    shutil.copytree(first, tmp_path / "copy")
    (tmp_path / "deep/circle").symlink_to(tmp_path)
    found = pyxphi.footprint([tmp_path, second, pyxphi.load(first)])
    assert (found["runs"], found["partial"]) == (2, [])
    assert (found["kwh"], found["core_hours"]) == pytest.approx((0.002, 0.04), rel=1e-4)


def damaged(folder):
    folder.mkdir()
    (folder / "rank-00000.h5").write_text("no log")


@pytest.mark.parametrize(
    ("write_odd", "kwh", "words"),
    [
        (lambda it: write_repeat(it, PROGRAM, ()), 0.001, "1 of the runs gave no figure"),
        (damaged, 0.001, "1 more run could not be read"),
        (lambda it: write_repeat(it, PROGRAM, root={"complete": False}), 0.002, "incomplete logs"),
        (
            lambda it: write_repeat(it, PROGRAM, root={"power_unread": ["H100"]}),
            0.002,
            "In 1 of the runs: The totals lack accelerators",
        ),
    ],
)
def test_a_sum_that_lacks_something_says_so(folder, tmp_path, printed, write_odd, kwh, words):
    write_odd(odd := tmp_path / "odd")
    found = pyxphi.footprint([folder, odd], pue=2)
    assert found["kwh"] == pytest.approx(kwh, rel=1e-4)
    assert {"kwh", "facility_kwh"} <= set(found["partial"])
    assert words in found["methods"]
    assert "as at least 0.00" in found["methods"]
    assert "kWh (partial)" in printed("footprint", folder, odd)


def test_a_sum_with_a_model_is_never_called_measured(folder, tmp_path):
    write_rank(
        tmp_path,
        end_s=36,
        attrs={"/": {}} | (more := modelled_power(50, 36))["attrs"],
        tables=more["tables"],
    )
    found = pyxphi.footprint([folder, tmp_path])
    assert (found["source"], found["kwh"]) == ("modelled", pytest.approx(0.0015, rel=1e-4))
    assert "was estimated" in found["methods"]
    assert "For 1 run, it covers CPU packages" in found["methods"]
    assert "not measured, but modelled from CPU time, as 50 W for a node" in found["methods"]


def test_without_power_there_are_hours_but_no_kwh(tmp_path):
    for rank, node in enumerate("aab"):
        root = {"cpu_affinity": [rank, 7]}  # as the released version has them, without siblings
        write_rank(tmp_path, rank, size=3, node=node, end_s=36, attrs={"/": root})
    found = pyxphi.footprint(tmp_path, pue=1.2)
    assert figures(found) == [None] * 4 + [pytest.approx(0.05), pytest.approx(0.02)]
    assert "of the hardware threads that" in found["methods"]
    assert "The energy is not known" in found["methods"]


def test_a_nodes_meter_covers_what_lies_inside_it(tmp_path):
    node = counter([(36, 500)], "node", covers="node")
    gpu = counter([(36, 300)], "gpu", scope="accelerator", device="GPU-1")
    write_rank(tmp_path, end_s=36, **power_log([node, gpu]))
    found = pyxphi.footprint(tmp_path)
    assert found["kwh"] == pytest.approx(0.005, rel=1e-3)
    assert "covers the whole node, but not the network or shared storage." in found["methods"]


def test_two_threads_of_one_core_count_once(tmp_path):
    cpus = os.sched_getaffinity(0)
    for cpu in cpus:
        path = tmp_path / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        write(path, ",".join(map(str, sorted(cpus))))
    with pyxphi.record(tmp_path / "run", sysfs=tmp_path / "sys"):
        pass
    found = pyxphi.footprint(tmp_path / "run")
    assert found["core_hours"] == found["node_hours"] > 0


def test_a_sweep_counts_its_failed_executions_too(tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, time; time.sleep(0.1); sys.exit(int(sys.argv[1]))"
    )
    command = [*PYXPHI, "record", tmp_path / "job.py", "{status}"]
    sweep_json(write_plan(tmp_path, command, space={"status": [0, 3]}))
    runs = [pyxphi.load(it.parent) for it in tmp_path.glob("sweep/**/rank-00000.h5")]
    found = pyxphi.footprint(tmp_path / "sweep")
    assert found["runs"] == len(runs) == 2
    joules = sum(run.summary()["energy"]["total_j"] for run in runs)
    assert found["kwh"] == pytest.approx(joules / 3.6e6)
    assert "1 of the runs ended with an error" in found["methods"]


def test_a_folder_without_runs_is_refused(folder, tmp_path, capfd):
    for name, message in ((tmp_path, "holds no run"), (tmp_path / "typo", "No such file")):
        assert main(["footprint", str(folder), str(name)]) == 2
        assert message in capfd.readouterr().err
