"""Watts now and joules so far, against a known truth and against the report."""

import numpy as np
import pytest

from pyxphi.analysis.figure import Quality
from pyxphi.analysis.live.job_watch import JobWatch
from pyxphi.analysis.live.node_meter import STILL_READING
from pyxphi.analysis.logs import open_run
from pyxphi.analysis.results import Results
from pyxphi.log.tables.mpi import MPI_CALLS, Action
from pyxphi.log.tables.power import Description, readings_table
from pyxphi.sensors.sensor import integer_columns
from tests.support.replay import Replay, refreshed, watched
from tests.support.synthetic import ns, write_rank

END_S, STEP_S = 100, 70  # every sensor's power doubles at the step
NOW_S = 90
AT_FULL_POWER_S = STEP_S + 2 * (NOW_S - STEP_S)  # joules so far, for each watt before the step


def sensor(name, watts, covers="cpu", reading="energy", span_s=(0, END_S), update_s=0, **more):
    time_s = np.arange(span_s[0], span_s[1] + 0.001, 0.01)
    shown_s = (time_s + 1e-6) // update_s * update_s if update_s else time_s
    doubled_s = shown_s + np.maximum(shown_s - STEP_S, 0)
    values = watts * (1 + (time_s > STEP_S) if reading == "power" else doubled_s)
    described = Description(
        name, more.pop("family", "rapl"), covers, reading, ("v",), 1e-6, "", **more
    )
    table = readings_table(name, integer_columns("v"))
    rows = np.zeros(len(time_s), table.fields)
    rows["time_ns"], rows["v"] = np.round(time_s * 1e9), np.round(values * 1e6)
    rows["v"] %= described.wraps_at or 2**62
    return table, rows, described.as_attributes()


def write_job(folder, *sensors_by_rank, nodes=None, tables=None, **attributes):
    for rank, sensors in enumerate(sensors_by_rank):
        write_rank(
            folder / "source",
            rank,
            size=len(sensors_by_rank),
            node=nodes[rank] if nodes else "node0",
            end_s=END_S,
            tables={table: rows for table, rows, _ in sensors} | (tables or {}),
            attrs={table.name: attrs for table, _, attrs in sensors} | {"/": attributes},
        )
    return folder / "source"


def reported_j(folder):
    return Results(open_run(folder), None).energy_totals.total_j


def model(cores):
    return sensor("model", cores, "host", "cpu_time", family="model", idle_w=0.0, core_w=10.0)


def gpu(watts, **more):
    return sensor("gpu", watts, "accelerator", "power", family="nvml", device="GPU-1", **more)


# The sensors of each rank, the node's watts before the step, and the figures' quality.
CASES = {
    "a counter that wraps": ([[sensor("package", 100, wraps_at=700 * 10**6)]], 100, 0),
    "a part, inside its package": (
        [
            [
                sensor("package", 100),
                sensor("core", 60, "part"),
                sensor("dram", 9, "memory"),
                gpu(50),
            ]
        ],
        159,
        0,
    ),
    "a node's meter, which includes the rest": (
        [[sensor("node", 400, "node", family="cray"), sensor("package", 100)], [gpu(200)]],
        400,
        0,
    ),
    "a meter that reads the impossible": (
        [[sensor("node", 65_535, "node", "power", family="acpi"), sensor("package", 100)]],
        100,
        0,
    ),
    "a change of owner": (
        [[sensor("package", 100, span_s=(0, 41))], [sensor("package", 100, span_s=(41.2, END_S))]],
        100,
        0,
    ),
    "a model beside a GPU": ([[model(3), gpu(50)]], 80, Quality.MODELLED),
    "a GPU that reads the impossible": (
        [[sensor("package", 100), gpu(9000)]],
        100,
        Quality.PARTIAL,
    ),
}


@pytest.mark.parametrize("times_s", [range(15, NOW_S + 1, 15), [88, NOW_S]], ids=["all", "late"])
@pytest.mark.parametrize("case", CASES)
def test_watts_and_joules(tmp_path, case, times_s):
    sensors, watts, quality = CASES[case]
    replay, _, job = watched(write_job(tmp_path, *sensors), times_s)
    assert job.power_w.value == pytest.approx(2 * watts, rel=1e-3)
    assert job.energy_j.value == pytest.approx(AT_FULL_POWER_S * watts, rel=2e-4)
    assert job.power_w.quality == job.energy_j.quality == quality
    if len(times_s) > 2:
        reported = reported_j(replay.folder)
        assert job.energy_j.value == pytest.approx(reported.value, rel=2e-4)
        assert reported.quality == quality


@pytest.mark.parametrize("times_s", [range(4, 400, 18), [398, 400]], ids=["all", "late"])
def test_a_counter_that_updates_rarely_is_given_more_context(tmp_path, times_s):
    slow = sensor("package", 100, span_s=(0, 410), update_s=14)
    job = watched(write_job(tmp_path, [slow]), [*times_s, 401])[2]
    assert job.power_w.value == pytest.approx(200, rel=1e-3)
    assert job.energy_j.value == pytest.approx(100 * (STEP_S + 2 * (401 - STEP_S)), rel=2e-4)


def test_a_sensor_that_stopped_makes_the_figures_partial(tmp_path):
    source = write_job(tmp_path, [sensor("package", 100), gpu(50, span_s=(0, 60))])
    job = watched(source, range(15, NOW_S + 1, 15))[2]
    assert (job.power_w.quality, job.energy_j.quality) == (Quality.PARTIAL, Quality.PARTIAL)
    assert job.power_w.value == pytest.approx(200, rel=1e-3)
    assert job.energy_j.value == pytest.approx(100 * AT_FULL_POWER_S + 50 * 60, rel=2e-4)


def test_a_rank_that_waits_after_its_end_does_not_hold_back_its_node(tmp_path):
    replay, watch, _ = watched(write_job(tmp_path, [sensor("package", 100)], []), [10])
    replay.ranks[1].add_notes(["attributes", "/", {"end_ns": ns(11)}])
    replay.advance(20)
    assert refreshed(watch).energy_j.value == pytest.approx(2000, rel=2e-4)


def test_a_node_without_readings_makes_the_totals_unavailable(tmp_path):
    source = write_job(tmp_path, [sensor("package", 100)], [], nodes=["a", "b"])
    job = watched(source, [1, 2])[2]
    assert [node.energy_j.value for node in job.nodes] == [pytest.approx(200), None]
    assert (job.power_w.value, job.energy_j.value) == (None, None)


def test_the_time_in_which_mpi_starts_is_left_out_as_in_the_report(tmp_path):
    calls = np.zeros(1, MPI_CALLS.fields)
    calls["end_ns"], calls["action"] = ns(20), Action.STARTUP
    source = write_job(tmp_path, [sensor("package", 100)], tables={MPI_CALLS: calls})
    replay, watch, job = watched(source, range(6, NOW_S + 1, 12))
    assert job.energy_j.value == pytest.approx(100 * (AT_FULL_POWER_S - 20), rel=2e-4)
    replay.finish()
    job = refreshed(watch)
    assert job.has_ended
    assert not job.power_w
    assert job.energy_j.value == pytest.approx(100 * (50 + 2 * 30), rel=2e-4)
    assert job.energy_j.value == pytest.approx(reported_j(replay.folder).value, rel=2e-4)


def test_a_late_first_look_has_the_watts_at_once_and_no_joules_until_it_has_them_all(tmp_path):
    replay = Replay(write_job(tmp_path, [sensor("package", 100)]), tmp_path / "live")
    watch = JobWatch(replay.folder)
    for time_s in (NOW_S - 1, NOW_S):
        replay.advance(time_s)
        watch.look()
    assert watch.job().energy_j is STILL_READING
    assert watch.job().power_w.value == pytest.approx(200, rel=1e-3)


def test_rows_that_come_late_or_go_unread_are_not_lost(tmp_path):
    """One owner's files lag behind the other's, and then both rings go round between two looks."""
    owners = [model(1)], [model(2)]
    replay, watch, _ = watched(write_job(tmp_path, *owners), [1])
    for time_s, ranks in ((20, [0]), (40, [0]), (25, [1]), (40, [1]), (NOW_S, [0, 1])):
        replay.advance(time_s, ranks)
        job = refreshed(watch)
    assert job.energy_j.value == pytest.approx(30 * AT_FULL_POWER_S, rel=2e-4)
