"""The attribution as users meet it, and short forms of the study and of the live check."""

import numpy as np
import pytest

import pyxphi
from tests.support.energy_study import study_case
from tests.support.large_runs import Shape, write_large_run, write_long_run
from tests.support.launch import PYXPHI, report_json, run
from tests.support.live_phases import record_phases
from tests.support.phases import Sensor, idle_windows, power_log, scripted, watch
from tests.support.synthetic import write_rank


def test_the_intervals_cover_the_truth_where_means_of_samples_are_far_off(tmp_path):
    sensors = ("counter, 1 ms", "sample and hold, 50 ms", "25 ms of every 100 ms", "1 s average")
    programs = (
        "2 to 8 ranks in lockstep",
        "strictly periodic, 1 to 8 ranks",
        "power drifts by 20 %",
    )
    outcomes = [
        outcome
        for number, program in enumerate(programs)
        for outcome in study_case(tmp_path / str(number), program, 0, sensors, seconds=12)
    ]
    resolved = [each for each in outcomes if each.error is not None]
    assert len(resolved) >= len(outcomes) / 2
    assert np.mean([each.is_covered for each in resolved]) >= 0.9
    errors = np.median(np.abs([(each.error, each.error_of_means) for each in resolved]), axis=0)
    assert errors[0] < errors[1] / 4


@pytest.mark.repeats_on_stall(limit_ms=20)
def test_a_live_loop_of_short_phases_is_told_apart(tmp_path):
    """A third as long as the live check. The shorter a phase, the less a sensor sees of it."""
    tolerances = {"force": 0.02, "halo": 0.03, "reduce": 0.05}
    energy, truth_j = record_phases(tmp_path, seconds=10, idle_s=0.6)
    assert energy["source"] == "measured"
    for name, by_scope in truth_j.items():
        for scope, true_j in by_scope.items():
            found, tolerance_j = energy["regions"][name][scope], tolerances[name] * true_j
            assert found["energy_j"] == pytest.approx(true_j, abs=tolerance_j), (name, scope)
            assert found["low_j"] <= found["energy_j"] <= found["high_j"], (name, scope)
            assert found["high_j"] - found["low_j"] <= 6 * tolerance_j, (name, scope)
    assert energy["balance"]["accelerator"]["baseline_w"] == pytest.approx(50, rel=0.02)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    program = scripted((0, 1, 160), length_s=2)
    power = power_log([watch(Sensor(1, noise=0), program, np.random.default_rng(0))])
    power["attrs"] |= idle_windows(2, 1)
    regions = [("[bold]hot", 0, 1, {"offload": True}), ("rest", 1, 2), ("blink", 1.5, 1.5001)]
    write_rank(folder, regions=regions, **power)
    return folder


def test_a_loaded_run_gives_tables(folder):
    loaded = pyxphi.load(folder)
    energy = loaded.energy().set_index("region")
    assert energy.loc["[bold]hot", "energy_j"] == pytest.approx(200, rel=0.005)
    assert energy.loc["blink", "method"] == "unresolved"
    assert energy.loc["blink", "joint_energy_j"] > 0
    assert set(loaded.energy("rest", by_sensor=True)["sensor"]) == {"sensor"}
    assert loaded.procedure().loc["all", "host_compute_s"] == pytest.approx(1)


def test_the_report_shows_joules_by_region_and_the_procedure(folder):
    text = run(*PYXPHI, "report", folder, "--show", "energy,procedure").stdout
    assert max(map(len, text.splitlines())) <= 80
    hot = next(row for row in text.splitlines() if row.startswith("[bold]hot")).split()
    assert (float(hot[1]), hot[-1]) == (pytest.approx(200, rel=0.005), "integrated")
    assert "Unresolved: blink: below resolution" in text
    assert "host compute, s" in text


def test_facts_can_be_given_on_the_command_line(folder):
    refused = run(*PYXPHI, "report", folder, "--given", "device_cores=many", status=2)
    assert "device_cores is 'many'" in refused.stderr
    why = report_json(folder, "--given", "device_cores=60")["procedure"]["unavailable"]
    assert "device_cores" not in why["device_work_gflop"]["reason"]


def test_a_small_copy_of_the_benchmarks_run_is_reported_right(tmp_path):
    """Whole chunks as the recorder packs them, with MPI, kernels and clocks that drift."""
    shape = Shape(80_000, 2, step_ms=2, ranks_per_node=1, has_mpi=True, has_offloads=True)
    true_j = write_large_run(tmp_path, shape)
    summary = pyxphi.load(tmp_path).summary()
    assert {each["calls"] for each in summary["regions"].values()} == {shape.regions // 5}
    assert summary["pop"]["unavailable"] == {}
    for scope, sensors in (("host", 6), ("accelerator", 2)):
        force = summary["energy"]["regions"]["force"][scope]
        assert force["low_j"] <= sensors * true_j["force"] <= force["high_j"]


def test_a_run_of_hours_is_streamed_and_reported_right(tmp_path):
    true_j = write_long_run(tmp_path, readings=1_000_000)
    energy = pyxphi.load(tmp_path).summary()["energy"]
    assert (energy["complete"], energy["sensors"][0]["readings"]) == (True, 1_000_000)
    assert energy["total_j"] == pytest.approx(sum(true_j.values()), rel=1e-5)
    for name, joules in true_j.items():
        assert energy["regions"][name]["host"]["energy_j"] == pytest.approx(joules, rel=0.005)
