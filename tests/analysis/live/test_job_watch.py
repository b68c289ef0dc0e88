"""Places, states and the profile of replayed jobs, and what a refresh reads."""

import fcntl
import json
import re
import shutil
import tarfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from pyxphi.analysis.figure import Quality
from pyxphi.analysis.live import rank_watch
from pyxphi.analysis.live.job_watch import JobWatch
from pyxphi.analysis.live.places import State
from pyxphi.errors import LogError
from pyxphi.log.journal import HostJournal
from pyxphi.log.tables.mpi import MPI_CALLS, Action
from pyxphi.log.tables.regions import EVENTS, PAUSES
from tests.log.test_released_formats import ARCHIVE, FIGURES
from tests.support.large_runs import Shape, write_large_run
from tests.support.replay import Replay, refreshed, watched
from tests.support.synthetic import ns, write_rank

FUNCTIONS = ["MPI_Recv", "MPI_Test", "MPI_Send"]
SMALL_RINGS = {EVENTS.name: 1024, MPI_CALLS.name: 1024}


def write_job(folder, *ranks, **attrs):
    """A rank is its regions and its calls, each `(function, start_s, end_s, thread)`."""
    for number, (regions, calls) in enumerate(ranks):
        rows = np.zeros(len(calls), MPI_CALLS.fields)
        for row, (name, start_s, end_s, thread) in zip(rows, calls, strict=True):
            row["start_ns"], row["end_ns"], row["thread"] = ns(start_s), ns(end_s), thread
            row["function"], row["action"] = (
                FUNCTIONS.index(name),
                Action.POLL * (name == "MPI_Test"),
            )
        write_rank(
            folder / "source",
            number,
            size=len(ranks),
            regions=regions,
            end_s=1000,
            tables={MPI_CALLS: rows[np.argsort(rows["end_ns"])]},
            attrs={"mpi": {"functions": FUNCTIONS}, **attrs},
        )
    return folder / "source"


def places(job):
    return [
        (it.ranks, it.place.region, it.place.call and it.place.call.function, it.place.still_s)
        for it in job.groups
    ]


def repeated(name, start_s, end_s, length_s, *more):
    return [(name, at_s, at_s + length_s, *more) for at_s in np.arange(start_s, end_s, 0.01)]


def test_the_odd_rank_comes_first(tmp_path):
    waiting = [("loop", 0, 1000), ("halo", 9, 1000)], [("MPI_Recv", 10, 1000, 0)]
    astray = [("loop", 0, 1000), ("halo", 3, 4)], [("MPI_Recv", 3, 3.5, 0)]
    job = watched(write_job(tmp_path, waiting, waiting, astray, waiting), [3.2, 11, 30])[2]
    assert places(job) == [([2], "loop", None, 26), ([0, 1, 3], "halo", "MPI_Recv", 20)]
    assert [group.place.region_s for group in job.groups] == [30, 21]
    assert (job.states, job.still_s) == ({State.RUNNING: 4}, 20)


def test_a_job_moves_as_long_as_one_thread_does(tmp_path):
    regions = [("wait", 1, 1000), *repeated("work", 0, 30, 0.009, {"thread": 1})]
    calls = [("MPI_Recv", 2, 1000, 0), ("MPI_Recv", 5, 1000, 1)]
    job = watched(write_job(tmp_path, (regions, calls)), [10, 20.005])[2]
    assert [place[1:3] for place in places(job)] == [
        ("wait", "MPI_Recv"),
        (None, "MPI_Recv"),
        ("work", None),
    ]
    assert job.still_s == pytest.approx(0.005)


@pytest.mark.parametrize(("times_s", "is_whole"), [(range(1, 41, 3), True), ([39, 40], False)])
def test_polls_are_one_call_whose_start_is_known_only_if_it_was_read(tmp_path, times_s, is_whole):
    calls = [("MPI_Send", 1, 2, 0), *repeated("MPI_Test", 5, 50, 0.009, 0)]
    job = watched(write_job(tmp_path, ([], calls)), times_s, ring_rows=SMALL_RINGS)[2]
    place = job.groups[0].place
    assert (place.call.function, place.call.may_be_longer) == ("MPI_Test", not is_whole)
    assert place.still_s == 35 if is_whole else 5 < place.still_s < 35


def test_a_call_that_follows_long_polls_is_named(tmp_path):
    calls = [*repeated("MPI_Test", 0, 8, 0.009, 0), ("MPI_Recv", 8, 1000, 0)]
    job = watched(write_job(tmp_path, ([], calls)), [7, 10])[2]
    assert places(job) == [([0], None, "MPI_Recv", 2)]


def test_a_call_whose_end_may_have_gone_unread_is_marked(tmp_path):
    calls = [("MPI_Recv", 1, 3, 0), *repeated("MPI_Send", 0, 40, 0.001, 1)]
    job = watched(write_job(tmp_path, ([], calls)), [2, 30.005], ring_rows=SMALL_RINGS)[2]
    assert job.groups[0].place.call.may_have_ended


@pytest.mark.parametrize("times_s", [range(10, 201, 10), [200]], ids=["all", "late"])
def test_the_profile_is_of_the_last_minute_and_counts_open_regions(tmp_path, times_s):
    regions = [("loop", 0, 1000), ("old", 0, 130), ("long", 130, 155), ("open", 170, 900)]
    profile = watched(write_job(tmp_path, (regions, []), (regions, [])), times_s)[2].regions
    shares = {name: share.value for name, share in profile.shares.items()}
    assert shares == pytest.approx({"open": 0.5, "long": 0.25, "loop": 0.25})
    assert (profile.length_s, profile.ranks) == (60, 2)


def test_a_rank_that_outruns_its_ring_is_estimated_and_weighs_as_much_as_any(tmp_path):
    busy, calm = [("loop", 0, 1000), *repeated("work", 0, 60, 0.003)], [("wait", 0, 1000)]
    source = write_job(tmp_path, (busy, []), (calm, []))
    profile = watched(source, [30, 60], ring_rows=SMALL_RINGS)[2].regions
    shares = {name: share.value for name, share in profile.shares.items()}
    assert shares == pytest.approx({"wait": 0.5, "loop": 0.35, "work": 0.15}, abs=0.002)
    assert profile.shares["work"].quality == Quality.ESTIMATED
    assert 35 < profile.length_s < 41


def test_a_rank_whose_recording_is_paused_does_not_pass_for_hung(tmp_path):
    pauses = {PAUSES: [(ns(2), 1), (ns(25), 0)]}
    write_rank(tmp_path / "source", regions=[("loop", 0, 1000)], tables=pauses)
    replay, watch, job = watched(tmp_path / "source", [10, 20])
    assert (places(job), job.still_s) == ([([0], "(recording is paused)", None, 0)], 0)
    replay.advance(28)
    assert places(refreshed(watch)) == [([0], "loop", None, 3)]


def test_only_a_heartbeat_that_advances_makes_a_rank_running(tmp_path, monkeypatch):
    monkeypatch.setattr(rank_watch, "SILENT_AFTER_S", 1e-9)
    an_hour_ago = {"wall_minus_monotonic_ns": time.time_ns() - ns(3600 + 6)}
    source = write_job(tmp_path, ([], []), ([], []), clock=an_hour_ago)
    replay, watch, job = watched(source, [5])
    assert job.states == {State.SILENT: 2}
    replay.advance(6, ranks=[1])
    job = refreshed(watch)
    assert [(it.ranks, it.state) for it in job.groups] == [
        ([0], State.SILENT),
        ([1], State.RUNNING),
    ]
    assert 3601 <= job.age_s < 3901
    assert refreshed(watch).states == {State.SILENT: 2}
    assert not watch.job().has_ended


def test_ranks_that_appear_late_and_a_folder_that_is_used_again(tmp_path):
    rank = [("loop", 0, 1000)], []
    replay = Replay(write_job(tmp_path, rank, rank), tmp_path / "live")
    watch = JobWatch(replay.folder)
    with pytest.raises(LogError, match="holds no run"):
        watch.look()
    replay.advance(1, ranks=[1])
    job = refreshed(watch)
    assert job.problems == ["rank-00000.h5 is missing"]
    assert "missing rank" in job.energy_j.reason
    replay.advance(2)
    assert refreshed(watch).problems == []
    shutil.rmtree(replay.folder)
    again = write_job(tmp_path, ([("other", 0, 1000)], []), **{"/": {"run_id": "again"}})
    (again / "rank-00001.h5").unlink()
    Replay(again, replay.folder).advance(3)
    assert list(refreshed(watch).regions.shares) == ["other"]


def test_rings_on_another_node_give_no_figures(tmp_path):
    replay = Replay(write_job(tmp_path, ([("loop", 0, 1000)], [])), tmp_path / "live")
    replay.advance(5)
    notes, rings = (replay.ranks[0].journal / name for name in ("notes", "rings"))
    elsewhere = f'"ring_folder": {json.dumps(str(tmp_path / "absent"))}'
    notes.write_text(notes.read_text().replace('"ring_folder": null', elsewhere))
    rings.unlink()
    job = refreshed(JobWatch(replay.folder))
    assert job.states == {State.HIDDEN: 1}
    assert "--ring-dir" in job.energy_j.remedy


@pytest.mark.parametrize("name", FIGURES)
def test_the_first_releases_runs(tmp_path, name):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    job = refreshed(JobWatch(tmp_path / name))
    assert job.energy_j.value == pytest.approx(FIGURES[name][1], rel=1e-4)
    assert job.regions.shares.keys() == {"loop", "compute", "kernel", "halo"}
    if name == "killed":
        assert (job.groups[0].state, job.groups[0].place.region) == (State.SILENT, "loop")
    else:
        assert job.states == {State.FINISHED: 2}


def bytes_and_reads():
    text = Path("/proc/thread-self/io").read_text()
    return np.array([int(re.search(rf"{name}: (\d+)", text)[1]) for name in ("rchar", "syscr")])


def test_a_refresh_reads_and_keeps_no_more_late_in_a_job_than_early(tmp_path, monkeypatch):
    write_large_run(tmp_path / "source", Shape(19_000, ranks=2, step_ms=100, has_mpi=True))
    replay, watch, _ = watched(tmp_path / "source", [50], ring_rows=SMALL_RINGS)
    monkeypatch.delattr(fcntl, "flock")
    costs, kept_bytes = [], []
    tracemalloc.start()
    try:
        for time_s in range(60, 181, 10):
            replay.advance(time_s)
            files = {path: path.stat().st_mtime_ns for path in replay.folder.rglob("*")}
            before = bytes_and_reads()
            assert refreshed(watch).energy_j
            costs.append(bytes_and_reads() - before)
            kept_bytes.append(tracemalloc.get_traced_memory()[0])
            assert {path: path.stat().st_mtime_ns for path in replay.folder.rglob("*")} == files
    finally:
        tracemalloc.stop()
    # In 10 s, each rank adds 500 regions and 300 MPI events, and four sensors 1,012 readings each.
    new_bytes = 2 * (500 * 24 + 300 * 46) + 4 * 1012 * 24
    assert np.all(np.max(costs, axis=0) < [new_bytes + 40_000, 100])
    assert max(kept_bytes[-3:]) - max(kept_bytes[2:5]) < new_bytes


def test_a_rank_that_has_not_calibrated_its_clock_yet_is_said_to_be_starting(tmp_path, monkeypatch):
    def look_in_between(*_):
        with pytest.raises(LogError, match="its rank is still starting"):
            JobWatch(tmp_path).look()
        raise InterruptedError

    monkeypatch.setattr(HostJournal, "open_table", look_in_between)
    with pytest.raises(InterruptedError):
        HostJournal(tmp_path, 0, use_cycle_counter=True)
