"""CUDA streams, against a stand-in for the driver. test_on_a_gpu.py has the real one."""

import json
import types
from pathlib import Path

import pytest

from pyxphi.analysis.device_work import device_tracks
from tests.support.launch import PYTHON, run
from tests.support.recorded_offloads import event_of, intervals_of, offloads_of, rank_of, why_not

HERE = Path(__file__).parent
KINDS_OF_STREAM = ["handle", "pointer", "protocol", "cupy", "numba", "bindings", "torch"]


@pytest.fixture(scope="module")
def with_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    run("cc", "-shared", "-fPIC", HERE / "libcuda_standin.c", "-o", folder / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": folder}


@pytest.fixture(scope="module")
def program(with_driver, tmp_path_factory):
    folder, reset = tmp_path_factory.mktemp("cuda") / "run", tmp_path_factory.mktemp("cuda") / "run"
    truth = json.loads(run(PYTHON, HERE / "cuda_program.py", folder, reset, env=with_driver).stdout)
    figures = offloads_of(folder) | offloads_of(reset)
    return types.SimpleNamespace(folder=folder, truth=truth, figures=figures)


def interval_of(program, name):
    intervals = intervals_of(program.folder)
    [interval] = intervals[intervals["path"] == event_of(program.folder, name)["path"]]
    return interval


@pytest.mark.parametrize("name", [*KINDS_OF_STREAM, "current", "default"])
def test_a_stream_gives_the_kernels_time_and_not_the_launchs(program, name):
    figures = program.figures[name]
    assert figures["device_s"] == pytest.approx(0.2, rel=1e-4)
    assert figures["device_timing"] == ["stream events"]
    assert "no copies were declared" in why_not(figures, "bytes_to_device")


def test_intervals_lie_where_the_device_ran_them(program):
    rank = rank_of(program.folder)
    early_ns = [
        rank.align(program.truth[name]) - interval_of(program, name)["start_ns"]
        for name in KINDS_OF_STREAM
    ]
    assert min(early_ns) > -1000
    assert max(early_ns) < 500_000_000  # each started a whole second after its launch


def test_a_stream_is_inferred_only_from_evidence(program):
    for name in ("argument", "array"):
        assert program.figures[name]["device_s"] == pytest.approx(0.02, rel=1e-4)
    for name in ("own stream", "no stream"):
        assert "stream=" in why_not(program.figures[name], "device_s")
    for name in ("before CUDA", "vouched"):
        assert program.figures[name]["device_timing"] == ["host clock"]


def test_copies_and_kernels_are_told_apart(program):
    pieces = program.figures["pieces"]
    assert (pieces["device_s"], pieces["transfer_s"]) == pytest.approx((0.05, 0.007), rel=1e-4)
    assert (pieces["bytes_to_device"], pieces["bytes_from_device"]) == (100, 10)
    assert program.figures["kernel only"]["device_s"] == pytest.approx(0.03, rel=1e-4)


def test_devices_have_nvmls_identities(program):
    tracks = device_tracks(rank_of(program.folder))
    first, second = (tracks[interval_of(program, n)["track"]] for n in ("default", "second device"))
    assert first.identity == "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"
    assert second.identity == "GPU-10111213-1415-1617-1819-1a1b1c1d1e1f"


def test_the_program_is_not_disturbed(program):
    assert (program.truth["faults"], program.truth["depth"]) == (0, 1)
    assert "graph" in why_not(program.figures["captured"], "device_s")
    assert "context" in why_not(program.figures["reset"], "device_s")


def test_events_are_reused(program):
    assert program.figures["many"]["calls"] == 3000
    assert program.truth["events"] < 200


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, "Stand-in (GPU-10111213-"), ({"STANDIN_NO_DEVICE": 1}, "CUDA_ERROR_NO_DEVICE")],
)
def test_the_survey_lists_devices_or_says_why_not(with_driver, variables, expected):
    code = "from pyxphi.devices.survey import survey_devices; print(survey_devices()[1])"
    assert expected in run(PYTHON, "-c", code, env=with_driver | variables).stdout
