"""The API itself, and synchronous calls."""

import asyncio
import contextlib
import inspect
import pickle
import re
import threading
import time

import numpy as np
import pytest

import pyxphi
from pyxphi.errors import InputError
from tests.support.launch import PYXPHI, is_open_mpi, mpirun, run, write_script
from tests.support.recorded_offloads import intervals_of, offloads_of, why_not


@pyxphi.offload
def bare(x: int, *, y: int = 2) -> int:
    """Adds."""
    return x + y


@pyxphi.offload("named", device="host")
def with_arguments(x: int, *, y: int = 2) -> int:
    """Adds."""
    return x + y


def nap(seconds=0.01):
    """Returns how long it really took."""
    start = time.monotonic()
    time.sleep(seconds)
    return time.monotonic() - start


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.mark.parametrize("function", [bare, with_arguments])
def test_a_decorated_function_stays_itself(function):
    assert function(1, y=5) == 6
    assert function.__doc__ == "Adds."
    assert str(inspect.signature(function)) == "(x: int, *, y: int = 2) -> int"
    assert pickle.loads(pickle.dumps(function)) is function


def test_nothing_is_done_or_said_without_a_recording(capfd, monkeypatch):
    monkeypatch.setenv("OFFLOAD_REPORT", "2")
    with pyxphi.offload("k", stream=0), pyxphi.transfer(to_device=8), pyxphi.kernel():
        assert bare(1) == 3
    assert capfd.readouterr() == ("", "")


def test_every_form_is_recorded(folder):
    class Solver:
        @pyxphi.offload()
        def method(self):
            return self

        @pyxphi.offload
        @classmethod
        def of_class(cls):
            return cls

    @pyxphi.offload
    async def coroutine():
        await asyncio.sleep(0)
        return 7

    prebuilt, solver = pyxphi.offload("block"), Solver()
    with pyxphi.record(folder):
        assert (bare(1), with_arguments(1), asyncio.run(coroutine())) == (3, 3, 7)
        assert (solver.method(), Solver.of_class()) == (solver, Solver)
        with prebuilt, prebuilt, pyxphi.offload():
            pass
    figures = offloads_of(folder)
    once = dict.fromkeys(["bare", "named", "coroutine", "method", "of_class", "offload"], 1)
    assert {name: each["calls"] for name, each in figures.items()} == {**once, "block": 2}
    assert all(0 < each["device_s"] <= each["host_s"] for each in figures.values())


def test_undeclared_copies_are_unknown_except_on_the_host(folder):
    with pyxphi.record(folder):
        with pyxphi.offload("k"):
            took_s = nap()
        with_arguments(1)
    figures = offloads_of(folder)
    assert took_s <= figures["k"]["device_s"] <= figures["k"]["host_s"]
    assert figures["k"]["device_timing"] == ["host clock"]
    for name in ("transfer_s", "bytes_to_device", "bytes_from_device"):
        assert "pyxphi.transfer" in why_not(figures["k"], name)
        assert figures["named"][name] == 0


def test_an_offload_on_the_host_still_takes_declarations(folder):
    with pyxphi.record(folder), pyxphi.offload("outer", device="host"):
        took_s = nap() + pyxphi.offload("inner", device="host")(nap)()
        with pyxphi.transfer(to_device=6):
            copy_s = nap()
    outer = offloads_of(folder)["outer"]
    assert took_s <= outer["device_s"] <= outer["host_s"] - copy_s
    assert (outer["bytes_to_device"], outer["devices"]) == (6, ["host"])


def test_one_host_offload_serves_recordings_that_number_their_tracks_differently(tmp_path):
    on_host = pickle.loads(pickle.dumps(pyxphi.offload("k", device="host")))
    with pyxphi.record(tmp_path / "first"), on_host:
        pass
    with on_host, pyxphi.record(tmp_path / "second"):
        bare(1)
        with on_host:
            took_s = nap()
    k = offloads_of(tmp_path / "second")["k"]
    assert (k["calls"], k["devices"]) == (1, ["host"])
    assert took_s <= k["device_s"] <= k["host_s"]


def test_timed_copies_are_taken_out_of_the_device_time(folder):
    with pyxphi.record(folder), pyxphi.offload("k", device="mic0", device_id="0000:03:00.0"):
        with pyxphi.transfer(to_device=[np.zeros(10), b"abc", np.int64(17)]):
            copies_s = nap()
        kernel_s = nap()
        with pyxphi.transfer(from_device=3 << 31):
            copies_s += nap()
    k = offloads_of(folder)["k"]
    assert (k["bytes_to_device"], k["bytes_from_device"], k["devices"]) == (100, 3 << 31, ["mic0"])
    assert kernel_s <= k["device_s"] <= k["host_s"] - copies_s
    assert copies_s <= k["transfer_s"] <= k["host_s"] - kernel_s
    assert intervals_of(folder)["activity"].tolist() == [0, 1, 0, 2, 0]


@pytest.mark.parametrize("reported", [False, True])
def test_untimed_copies_take_the_papers_difference(folder, reported):
    with pyxphi.record(folder), pyxphi.offload("k"):
        pyxphi.transfer(to_device=5, from_device=7)
        rest_s = nap()
        with contextlib.nullcontext() if reported else pyxphi.kernel():
            kernel_s = nap()
        if reported:
            pyxphi.kernel(seconds=kernel_s)
    k = offloads_of(folder)["k"]
    assert (k["bytes_to_device"], k["bytes_from_device"]) == (5, 7)
    assert k["transfer_timing"] == ["host time less device time"]
    assert rest_s <= k["transfer_s"] <= k["host_s"] - kernel_s + 1e-6
    assert kernel_s - 1e-6 <= k["device_s"] <= k["host_s"] - rest_s
    assert len(intervals_of(folder)) == 1


def test_a_negative_or_meaningless_difference_is_unavailable(folder):
    with pyxphi.record(folder):
        with pyxphi.offload("negative"):
            pyxphi.transfer(to_device=5)
            pyxphi.kernel(seconds=4000)
        with pyxphi.offload("no kernel time"):
            pyxphi.transfer(to_device=5)
    for figures in offloads_of(folder).values():
        assert "not timed" in why_not(figures, "transfer_s")
        assert figures["bytes_to_device"] == 5


def test_an_offload_of_kind_transfer_has_no_device_time(folder):
    with pyxphi.record(folder), pyxphi.offload("upload", kind="transfer"):
        pyxphi.transfer(to_device=64)
        took_s = nap()
    upload = offloads_of(folder)["upload"]
    assert upload["device_s"] == 0
    assert took_s <= upload["transfer_s"] <= upload["host_s"]


def test_nested_offloads_count_nothing_twice(folder):
    with pyxphi.record(folder), pyxphi.offload("outer"):
        took_s = nap()
        with pyxphi.offload("inner"), pyxphi.transfer(to_device=9):
            copy_s = nap()
    figures = offloads_of(folder)
    assert figures["outer"]["bytes_to_device"] == figures["inner"]["bytes_to_device"] == 9
    assert took_s <= figures["outer"]["device_s"] <= figures["outer"]["host_s"] - copy_s


def test_nested_pieces_count_nothing_twice(folder):
    with pyxphi.record(folder):
        with pyxphi.offload("copy in kernel"), pyxphi.kernel(), pyxphi.transfer(to_device=3):
            nap()
        with pyxphi.offload("twice"):
            with pyxphi.kernel(), pyxphi.kernel():
                nap()
            with pyxphi.transfer(to_device=3), pyxphi.transfer(to_device=3):
                nap()
    mixed, twice = (offloads_of(folder)[name] for name in ("copy in kernel", "twice"))
    assert "inside the device time" in why_not(mixed, "transfer_s")
    assert mixed["bytes_to_device"] == twice["bytes_to_device"] == 3
    assert 0.02 <= twice["device_s"] + twice["transfer_s"] <= twice["host_s"]


def test_a_long_call_keeps_every_copy(folder):
    with pyxphi.record(folder), pyxphi.offload("k"):
        for _ in range(5000):
            with pyxphi.transfer(to_device=2):
                pass
    assert offloads_of(folder)["k"]["bytes_to_device"] == 10_000
    assert len(intervals_of(folder)) == 10_001


def test_threads_keep_their_own_declarations(folder):
    both_inside = threading.Barrier(2)

    def work(name, size):
        with pyxphi.offload(name):
            both_inside.wait()
            pyxphi.transfer(to_device=size)
            both_inside.wait()

    with pyxphi.record(folder):
        other = threading.Thread(target=work, args=("b", 2))
        other.start()
        work("a", 1)
        other.join()
    sizes = {name: each["bytes_to_device"] for name, each in offloads_of(folder).items()}
    assert sizes == {"a": 1, "b": 2}


def test_exceptions_pass_and_pauses_hold(folder, capfd):
    with pyxphi.record(folder):
        with pytest.raises(TypeError):
            bare("text")
        with pyxphi.paused(), pyxphi.offload("paused"):
            pyxphi.transfer(to_device=1)
        bare(1)
    assert {name: each["calls"] for name, each in offloads_of(folder).items()} == {"bare": 2}
    assert "only inside an offload" not in capfd.readouterr().err


def test_a_generator_has_host_time_and_says_why_no_more(folder):
    @pyxphi.offload
    def steps():
        yield from range(3)

    with pyxphi.record(folder):
        assert list(steps()) == [0, 1, 2]
    assert "generator" in why_not(offloads_of(folder)["steps"], "device_s")


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: pyxphi.offload(3), "name cannot be 3"),
        (lambda: pyxphi.offload("k", kind="gpu"), "gpu"),
        (lambda: pyxphi.offload("k", queue="q"), "CommandQueue"),
        (lambda: pyxphi.offload("k", stream=1.5), "stream cannot be 1.5"),
        (lambda: pyxphi.offload("k", block=True).__enter__(), "synchronous=True"),
        (lambda: pyxphi.transfer(), "to_device="),
        (lambda: pyxphi.transfer(to_device=-1), "to_device cannot be -1"),
        (lambda: pyxphi.transfer(to_device=[5, -1]), "to_device cannot be -1"),
        (lambda: pyxphi.transfer(from_device=np.float64(8e6)), "whole number"),
        (lambda: pyxphi.transfer(to_device=1, from_device=1).__enter__(), "one way"),
        (lambda: pyxphi.kernel(seconds=float("nan")), "seconds cannot be nan"),
        (lambda: pyxphi.kernel(event=object()), "pyopencl.Event"),
    ],
)
def test_mistakes_are_named(mistake, named):
    with pytest.raises(InputError, match=named):
        mistake()


REPORTED_PROGRAM = """\
import pyxphi
for _ in range(5):
    with pyxphi.offload("k"):
        pyxphi.transfer(to_device=2516582428, from_device=4)
        pyxphi.kernel(seconds=0.310357)
"""


@pytest.mark.parametrize("level", [1, 2])
def test_offload_report_has_intels_lines(tmp_path, folder, level):
    script = write_script(tmp_path, REPORTED_PROGRAM)
    output = run(*PYXPHI, "record", "-o", folder, script, env={"OFFLOAD_REPORT": level}).stdout
    expected = [
        f"[Offload] [MIC 0] [File]                    {script}",
        "[Offload] [MIC 0] [Line]                    3",
        "[Offload] [MIC 0] [Tag]                     Tag 1",
        "[Offload] [HOST]  [Tag 1] [CPU Time]        T(seconds)",
        "[Offload] [MIC 0] [Tag 1] [CPU->MIC Data]   2516582428 (bytes)",
        "[Offload] [MIC 0] [Tag 1] [MIC Time]        0.310357(seconds)",
        "[Offload] [MIC 0] [Tag 1] [MIC->CPU Data]   4 (bytes)",
    ]
    block = re.sub(r"(CPU Time\] +)\d+\.\d{6}", r"\1T", output.split("\n\n")[1])
    assert block.splitlines() == [line for line in expected if level == 2 or "Data" not in line]


@pytest.mark.multirank
def test_the_launcher_labels_every_line_of_the_report(tmp_path, folder):
    script = write_script(tmp_path, REPORTED_PROGRAM)
    labels = "--tag-output" if is_open_mpi() else "-l"
    command = (*mpirun(2), labels, *PYXPHI, "record", "-o", folder, script)
    output = run(*command, env={"OFFLOAD_REPORT": 2}).stdout
    whole = re.findall(r"^\[(?:\d+,)?([01])\]\S* ?\[Offload\] .*\(bytes\)$", output, re.MULTILINE)
    assert sorted(whole) == ["0"] * 10 + ["1"] * 10
