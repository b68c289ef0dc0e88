import json
from dataclasses import replace

import numpy as np
import pytest

import pyxphi
from pyxphi.analysis import compare as comparing
from pyxphi.cli.main import main
from pyxphi.log.folder import log_path
from pyxphi.log.tables.counters import HOST
from pyxphi.report import json_shapes  # noqa: F401  (it registers them)
from pyxphi.report.json_text import plain
from tests.support.counts import synthetic_counts
from tests.support.mpi_logs import (
    collective,
    team_rows,
    write_hybrid,
    write_imbalance,
    write_programs,
)
from tests.support.needs import need_shared_file
from tests.support.pages import modelled_power, steady_sensor
from tests.support.phases import power_log
from tests.support.synthetic import ns, write_rank

PUBLISHED_PERCENTAGES = {
    "Parallel efficiency": "parallel_efficiency",
    "Load balance": "load_balance",
    "Communication efficiency": "communication_efficiency",
    "Computation scalability": "computational_scaling",
    "Global efficiency": "global_efficiency",
    "IPC scalability": "ipc_scaling",
    "Instruction scalability": "instruction_scaling",
    "Frequency scalability": "frequency_scaling",
}


def compare(*arguments, **options):
    return plain(comparing.compare(*arguments, **options))


def test_epoch_traces_give_the_published_table(tmp_path, capsys):
    lines = need_shared_file("data/epoch/modelfactors.csv").read_text().splitlines()
    table = {name: list(map(float, row)) for name, *row in (line.split(";") for line in lines)}
    folders = [str(tmp_path / str(ranks)) for ranks in (1, 2, 4)]
    for ranks, folder in zip((1, 2, 4), folders, strict=True):
        trace = need_shared_file(f"data/epoch/epoch_{ranks}proc.prv.gz")
        assert main(["import", str(trace), "-o", folder]) == 0
    capsys.readouterr()
    assert main(["compare", *folders, "--json"]) == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    for name, key in PUBLISHED_PERCENTAGES.items():
        assert [100 * run[key] for run in runs] == pytest.approx(table[name], abs=1e-5)
    assert [run["speedup"] for run in runs] == pytest.approx(table["Speedup"], abs=1e-6)
    ideal_us = [1e6 * run["ideal_runtime_s"] for run in runs]
    assert ideal_us == pytest.approx(table["#Runtime (ideal)"], abs=0.01)


def write_even(folder, ranks, work_s, counts=None, **more):
    """Work, and then half a second in MPI, whose spinning counts 1e9 instructions and cycles."""
    regions = [("step", 0, work_s + 0.5), ("work", 0, work_s)]
    if counts:
        rows = [
            (0, ns(end_s), count + extra, 1, 1, path, event, 0)
            for path, end_s, extra in ((1, work_s + 0.5, 10**9), (2, work_s, 0))
            for event, count in enumerate(counts)
        ]
        events = [{"name": "I"}, {"name": "C"}]
        roles = {"instructions": {"I": 1}, "cycles": {"C": 1}}
        more |= {"tables": {HOST: rows}, "attrs": {HOST.name: {"events": events, "roles": roles}}}
    programs = [[collective(work_s, work_s + 0.5)]] * ranks
    return write_programs(folder, programs, work_s + 0.5, regions=regions, **more)


def test_strong_scaling_counts_useful_instructions_alone(tmp_path):
    one = write_even(tmp_path / "one", 1, 8, counts=(32 * 10**9, 16 * 10**9))
    two = write_even(tmp_path / "two", 2, 5, counts=(20 * 10**9, 8 * 10**9))
    run = compare([one, two])["runs"][1]
    expected = {
        "speedup": 8.5 / 5.5,
        "computational_scaling": 8 / 10,
        "instruction_scaling": 32 / 40,
        "ipc_scaling": 2.5 / 2,
        "frequency_scaling": 1.6 / 2,
        "global_efficiency": 8 / 11,
    }
    assert {name: run[name] for name in expected} == pytest.approx(expected)


def write_unchanged(folder, bursts_s, instructions_per_s):
    """No regions. Work and MPI alternate, and spinning retires 6e9 instructions a second."""
    edges_s = np.cumsum(np.r_[0, bursts_s])
    rates = np.resize([instructions_per_s, 6e9], len(bursts_s))
    totals = np.cumsum(np.r_[0, bursts_s * rates])
    readings = [
        (at_s, {"instructions": np.interp(at_s, edges_s, totals), "cycles": 2e9 * at_s})
        for at_s in np.r_[np.arange(0, edges_s[-1], 0.01), edges_s[-1]]
    ]
    program = [collective(*each) for each in edges_s[1:].reshape(-1, 2)]
    return write_programs(
        folder, [program] * 2, edges_s[-1], **synthetic_counts([], process=readings)
    )


def test_an_unchanged_program_scales_by_the_readings_of_its_process(tmp_path):
    bursts_s = np.random.default_rng(0).uniform(0.002, 0.02, 100)
    folders = [write_unchanged(tmp_path / str(rate), bursts_s, rate) for rate in (4e9, 3e9)]
    first, second = compare(folders)["runs"]
    assert (first["ipc"], second["ipc_scaling"]) == pytest.approx((2, 3 / 4), rel=1e-4)
    assert "ipc" in second["estimated"]


def test_readings_that_all_hold_the_same_mixture_give_no_counts(tmp_path):
    (run,) = compare([write_unchanged(tmp_path, np.full(100, 0.001), 4e9)])["runs"]
    assert run["ipc"] is None
    assert "spinning" in run["unavailable"]["ipc"]["reason"]


def test_weak_scaling_and_missing_counters(tmp_path):
    folders = write_even(tmp_path / "one", 1, 4), write_even(tmp_path / "two", 2, 5)
    run = compare(folders, region="work", weak=True)["runs"][1]
    assert (run["speedup"], run["computational_scaling"]) == pytest.approx((8 / 5, 4 / 5))
    assert run["ipc_scaling"] is None
    assert "--counters" in run["unavailable"]["ipc_scaling"]["remedy"]


def test_threads_count_towards_global_efficiency(tmp_path):
    runs = compare([write_even(tmp_path / "one", 1, 16), write_hybrid(tmp_path / "hybrid")])["runs"]
    assert runs[1]["computational_scaling"] == pytest.approx(16 / 20)
    assert runs[1]["global_efficiency"] == pytest.approx(16 / 40)


def test_one_run_has_no_scaling(tmp_path):
    (run,) = compare([write_imbalance(tmp_path)])["runs"]
    assert run["computational_scaling"] is None
    assert run["global_efficiency"] == 5 / 8


def test_a_broken_run_is_not_compared(tmp_path, capsys):
    folders = write_imbalance(tmp_path / "whole"), write_imbalance(tmp_path / "broken", 0.5)
    log_path(folders[1], 3).unlink()
    run = compare(folders)["runs"][1]
    assert run["speedup"] is run["global_efficiency"] is None
    assert main(["compare", *map(str, folders)]) == 0
    assert "rank-00003.h5 is missing" in capsys.readouterr().out


def test_the_text_fits_many_runs_and_shows_what_differs(tmp_path, capsys):
    folders = [
        str(
            write_even(tmp_path / str(n), 1, n, attrs={"metadata": {"n": f"[b]{n}\x1b", "same": 1}})
        )
        for n in range(1, 8)
    ]
    assert main(["compare", *folders]) == 0
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    assert "[b]7\\x1b" in text
    assert "metadata.same" not in text


def test_a_missing_region_names_the_run(tmp_path, capfd):
    folders = write_even(tmp_path / "has", 1, 1), write_imbalance(tmp_path / "lacks")
    assert main(["compare", *map(str, folders), "--region", "work"]) == 2
    assert f"in {folders[1]}, the run has no region 'work'" in capfd.readouterr().err


def write_metered(folder, *sensors, end_s=4, root=()):
    power = power_log(list(sensors))
    power["attrs"]["/"] = dict(root)
    write_rank(folder, regions=[("work", 0, end_s)], **power)
    return folder


def words_of(capsys, *arguments):
    assert main(["compare", *map(str, arguments)]) == 0
    return " ".join(capsys.readouterr().out.split())


def test_a_run_whose_meter_died_is_partial_and_has_no_energy_ratio(tmp_path, capsys):
    whole = write_metered(tmp_path / "whole", steady_sensor(100, 4))
    died = write_metered(tmp_path / "died", steady_sensor(100, 0.7))
    for folders, ratios in (((whole, died), [1, None]), ((died, whole), [None, None])):
        assert [run["energy_ratio"] for run in compare(folders)["runs"]] == ratios
    run = compare([whole, died])["runs"][1]
    assert (run["partial"], run["speedup"]) == (["energy_j"], 1)
    assert "partial" in run["unavailable"]["energy_ratio"]["reason"]
    text = words_of(capsys, whole, died)
    assert "Energy, J 400.0 79.00 (partial)" in text
    assert "died: The totals lack up to" in text
    with pytest.warns(UserWarning, match="totals lack"):
        chart = pyxphi.scaling_figures([whole, died])["energy"]
    assert chart.data[0].y == (pytest.approx(400), None)


@pytest.mark.parametrize(
    ("others", "is_comparable"),
    [
        ([{"name": "package-1"}], True),  # a machine with two sockets
        ([{"name": "dram", "covers": "memory"}], False),
        ([{"name": "card", "scope": "accelerator"}], False),
    ],
)
def test_energies_of_different_hardware_have_no_ratio(tmp_path, others, is_comparable):
    package = steady_sensor(100, 4)
    more = write_metered(tmp_path / "b", package, *(replace(package, **it) for it in others))
    run = compare([write_metered(tmp_path / "a", package), more])["runs"][1]
    assert run["energy_ratio"] == (pytest.approx(2) if is_comparable else None)
    series = pyxphi.scaling_figures([tmp_path / "a", more])["energy"].data
    assert len({each.name for each in series}) == (1 if is_comparable else 2)
    assert is_comparable or "sensors differ" in run["unavailable"]["energy_ratio"]["reason"]


def test_a_run_that_raised_is_left_out_as_a_killed_one_is(tmp_path, capsys):
    whole = write_metered(tmp_path / "whole", steady_sensor(100, 4))
    failure = {"failure": "ValueError"}
    raised = write_metered(tmp_path / "raised", steady_sensor(100, 1), end_s=1, root=failure)
    run = compare([whole, raised])["runs"][1]
    for name in ("speedup", "energy_ratio", "computational_scaling", "global_efficiency"):
        assert run[name] is None
        assert "failed" in run["unavailable"][name]["reason"]
    assert "Runtime, s 4.000 1.000 (partial)" in words_of(capsys, whole, raised)
    with pytest.warns(UserWarning, match="failed"):
        assert pyxphi.scaling_figures([whole, raised])["runtime"].data[0].y == (4, None)


def test_each_energy_is_labelled_for_itself_and_weak_scaling_says_so(tmp_path, capsys):
    write_rank(tmp_path / "model", end_s=4, **modelled_power(50, 4))
    meter = write_metered(tmp_path / "meter", steady_sensor(100, 4))
    text = words_of(capsys, meter, tmp_path / "model", "--weak")
    assert "Scaled speed-up 1.000 1.000 Energy, J 400.0 200.0 (modelled)" in text
    assert "Energy is measured modelled Scaled energy ratio 1.000 n/a" in text


def test_threads_are_counted_where_their_efficiencies_are_unavailable(tmp_path):
    overlapping = team_rows((0, 3, [1] * 8), (1, 4, [1] * 8))
    write_rank(tmp_path / "one", end_s=4)
    write_rank(tmp_path / "eight", end_s=4, tables=overlapping)
    run = compare([tmp_path / "one", tmp_path / "eight"], weak=True)["runs"][1]
    assert (run["threads"], run["speedup"], run["openmp_parallel_efficiency"]) == (8, 8, None)


def test_doubts_about_an_energy_and_reasons_for_none_reach_the_comparison(tmp_path, capsys):
    write_rank(
        tmp_path / "short",
        regions=[("blip", 2, 2.0002)],
        end_s=4,
        **power_log([steady_sensor(100, 4)]),
    )
    notes = pyxphi.load(tmp_path / "short").summary("blip")["energy"]["notes"]
    assert len(notes) == 1
    assert notes[0] in words_of(capsys, *[tmp_path / "short"] * 2, "--region", "blip")

    write_rank(tmp_path / "half", 0, size=2, end_s=4, **power_log([steady_sensor(100, 4)]))
    write_rank(tmp_path / "half", 1, size=2, end_s=4, node="node1")
    assert "no host sensor of node1" in words_of(capsys, *[tmp_path / "half"] * 2)
