import contextlib
import enum
import gc
import random
import sys
import threading
import time

import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.log import journal
from pyxphi.recording.regions import Region
from tests.support.recorded import assert_strictly_nested, recorded


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_stamps_are_those_of_the_monotonic_clock(tmp_path, clock):
    brackets = []
    with recorded(tmp_path, clock=clock) as result:
        for _ in range(30):
            before_ns = time.monotonic_ns()
            with pyxphi.region("nap"):
                entered_ns = time.monotonic_ns()
                time.sleep(0.003)
                leaving_ns = time.monotonic_ns()
            brackets.append((before_ns, entered_ns, leaving_ns, time.monotonic_ns()))
    rows = open_run(result.folder).ranks[0].log.read("events")
    slack_ns = 1000
    for row, (before_ns, entered_ns, leaving_ns, after_ns) in zip(rows, brackets, strict=True):
        assert before_ns - slack_ns <= row["start_ns"] <= entered_ns + slack_ns
        assert leaving_ns - slack_ns <= row["end_ns"] <= after_ns + slack_ns


def test_kinds_are_inherited_and_self_time_leaves_out_children(tmp_path):
    with recorded(tmp_path) as result, pyxphi.region("top"):
        with pyxphi.region("swap", kind="halo"), pyxphi.region("pack"):
            pass
        with pyxphi.region("pack"):
            pass
    assert list(zip(result.events.region, result.events.kind, strict=True)) == [
        ("top", "compute"),
        ("swap", "halo"),
        ("pack", "halo"),
        ("pack", "compute"),
    ]
    assert result.profile.self_s.sum() == pytest.approx(result.profile.total_s["top"], abs=1e-12)


def test_recursion_deeper_than_the_journals_frames_counts_time_once(tmp_path):
    with recorded(tmp_path) as result, contextlib.ExitStack() as stack:
        for _ in range(5000):
            stack.enter_context(pyxphi.region("deep"))
    row = result.profile.loc["deep"]
    assert (row.calls, row.recursive_calls) == (5000, 4999)
    assert row.total_s == result.events.duration_s.max()


def test_an_exception_ends_regions_and_passes_through(tmp_path):
    with recorded(tmp_path) as result:
        with pytest.raises(KeyError), pyxphi.region("outer"), pyxphi.region("inner"):
            raise KeyError
        with pyxphi.region("after"):
            pass
    assert result.events.depth.tolist() == [0, 1, 0]
    assert not result.events.open.any()


def test_threads_share_a_region_but_not_a_stack(tmp_path):
    shared = pyxphi.region("work")

    def work():
        for _ in range(20_000):
            with shared, pyxphi.region("inner"):
                pass

    with recorded(tmp_path) as result, pyxphi.region("main"):
        threads = [threading.Thread(target=work) for _ in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    counts = result.events[result.events.region == "work"].groupby("thread").size()
    assert counts.to_dict() == dict.fromkeys(range(1, 7), 20_000)
    assert result.profile.recursive_calls.sum() == 0
    assert result.profile.self_s["main"] == result.profile.total_s["main"]


def test_short_lived_threads_do_not_use_up_the_thread_numbers(tmp_path):
    with recorded(tmp_path) as result:
        for _ in range(1200):
            thread = threading.Thread(target=pyxphi.region("brief")(lambda: None))
            thread.start()
            thread.join()
    assert result.profile.calls["brief"] == 1200
    assert result.events.thread.max() < 1100


@pytest.mark.parametrize("seed", range(5))
def test_regions_ended_in_any_order_nest_and_keep_their_calls(tmp_path, seed):
    generator, open_names, calls = random.Random(seed), [], {}
    with recorded(tmp_path) as result:
        for _ in range(400):
            if open_names and generator.random() < 0.5:
                pyxphi.end(open_names.pop(generator.randrange(len(open_names))))
            else:
                open_names.append(name := generator.choice("abcde"))
                calls[name] = calls.get(name, 0) + 1
                pyxphi.begin(name)
    assert result.profile.calls.to_dict() == calls
    assert result.profile.open_calls.sum() == len(open_names)
    assert_strictly_nested(result.events)


def test_end_without_begin_warns_and_leaves_with_blocks_alone(tmp_path, capfd):
    with recorded(tmp_path) as result, pyxphi.region("block"):
        pyxphi.end("block")
        with pyxphi.region("child"):
            pass
    assert "no matching pyxphi.begin" in capfd.readouterr().err
    (log,) = tmp_path.rglob("rank-00000.h5")
    assert any("no matching pyxphi.begin" in it for it in pyxphi.load(log.parent).caveats)
    assert result.events.depth.tolist() == [0, 1]


def test_regions_may_straddle_the_recordings_edges(tmp_path):
    late = pyxphi.region("late")
    with pyxphi.region("early"), recorded(tmp_path) as result:
        late.__enter__()
    late.__exit__(None, None, None)
    assert result.profile.open_calls.to_dict() == {"late": 1}


def test_pausing_leaves_out_what_begins_meanwhile(tmp_path):
    with recorded(tmp_path) as result, pyxphi.region("outer"):
        with pyxphi.paused(), pyxphi.paused(), pyxphi.region("hidden"):
            pass
        pyxphi.pause()
        with pyxphi.region("outer"):
            pyxphi.resume()
            with pyxphi.region("seen"):
                pass
    assert result.events.region.tolist() == ["outer", "seen"]
    assert result.run.summary()["dropped_events"] == 0
    assert any("paused" in caveat for caveat in result.run.caveats)


def test_regions_past_the_limit_on_paths_are_counted_as_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MOST_PATHS", 3)
    with recorded(tmp_path) as result:
        for number in [0, 1, 2, 3, 4, 0]:
            with pyxphi.region(f"step {number}"):
                pass
    assert result.profile.calls.sum() == 4
    assert result.run.summary()["dropped_events"] == 2


def test_declared_work_is_kept_for_each_call(tmp_path):
    with recorded(tmp_path) as result:
        for size in (10, 20):
            with pyxphi.region("axpy", flops=2 * size, bytes=24 * size):
                pass
    work = open_run(result.folder).ranks[0].read("work")
    assert work[["flops", "bytes", "path"]].tolist() == [(20, 240, 1), (40, 480, 1)]


def test_names_and_metadata_stay_text(tmp_path):
    phase = enum.StrEnum("Phase", ["solve"]).solve
    names = ["a/b", "</script>", "=1+1", "q\"uo'te", "力 σ", "line\nbreak", phase]
    values = {"grid": [2, 3], "a/b": "σ", "none": None, "big": 2**70, "on": True, "nul": "\0"}
    with recorded(tmp_path) as result:
        for name in [*names, "nul\0\udcff"]:
            with pyxphi.region(name):
                pyxphi.metadata(**values, path=tmp_path)
    assert result.events.region.tolist() == [*names, "nul\\x00\\udcff"]
    assert result.run.metadata == {**values, "path": str(tmp_path)}


def test_metadata_may_have_names_that_hdf5_cannot(tmp_path):
    with recorded(tmp_path) as result:
        pyxphi.metadata(**{"": 1, "json_attributes": "text", "grid": [2]})
    assert not list(result.folder.glob("*.journal"))
    assert result.run.metadata == {"_": 1, "json_attributes_": "text", "grid": [2]}


def test_a_region_that_nobody_holds_is_freed():
    name = "".join(["no", "body"])
    holders = sys.getrefcount(name)
    with Region(name, None, False):
        assert sys.getrefcount(name) > holders
    gc.collect()
    assert sys.getrefcount(name) == holders


def test_a_recording_that_is_entered_twice_ends_with_its_outer_block(tmp_path):
    recording = pyxphi.record(tmp_path)
    with recording:
        with recording:
            pass
        with pyxphi.region("after"):
            pass
    assert pyxphi.load(tmp_path).profile().calls.to_dict() == {"after": 1}


def test_an_interrupted_start_leaves_the_way_free_for_the_next(tmp_path, monkeypatch):
    def sleep(duration_s, real_sleep=time.sleep):
        if duration_s == 60:
            raise KeyboardInterrupt
        real_sleep(duration_s)

    monkeypatch.setattr(time, "sleep", sleep)
    with pytest.raises(KeyboardInterrupt), pyxphi.record(tmp_path / "first", idle_before_s=60):
        pass
    with pyxphi.record(tmp_path / "second") as recording:
        assert recording.folder == tmp_path / "second"
    assert any("KeyboardInterrupt" in each for each in pyxphi.load(tmp_path / "first").caveats)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "x", "kind": "hallo"}, "hallo.*halo"),
        ({"name": 7}, "text, not 7"),
        ({"name": ""}, "1 to 10000"),
        ({"name": "x" * 10_001}, "10001"),
        ({"name": "x", "flops": -1}, "flops cannot be -1"),
        ({"name": "x", "bytes": float("nan")}, "bytes cannot be nan"),
        ({}, "needs a name"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(pyxphi.InputError, match=cause), pyxphi.region(**arguments):
        pass
