"""Each library on a real NVIDIA GPU, against the library's own events and NVML's identities."""

import importlib.util
import shutil

import pytest

from pyxphi.analysis.device_work import device_tracks
from tests.support.launch import PYXPHI, run, write_script
from tests.support.recorded_offloads import event_of, intervals_of, offloads_of, rank_of

# Each defines `stream`, `work()` of tens of milliseconds, `mark()` and `milliseconds(a, b)`.
SETUPS = {
    "cupy": """
import cupy
stream = cupy.cuda.Stream(non_blocking=True)
stream.use()
matrix = cupy.ones((8192, 8192), "f4")
work, mark, milliseconds = lambda: matrix @ matrix, stream.record, cupy.cuda.get_elapsed_time
""",
    "torch": """
import torch
stream = torch.cuda.current_stream()
matrix = torch.ones(8192, 8192, device="cuda")
work, milliseconds = lambda: matrix @ matrix, torch.cuda.Event.elapsed_time
mark = lambda: stream.record_event(torch.cuda.Event(enable_timing=True))
""",
    "numba": """
from numba import cuda
stream, values = cuda.stream(), cuda.to_device([1.0])
@cuda.jit
def spin(values):
    for _ in range(3_000_000):
        values[0] = values[0] * 0.999 + 1
def mark():
    event = cuda.event(timing=True)
    event.record(stream)
    return event
work, milliseconds = lambda: spin[1, 1, stream](values), cuda.event_elapsed_time
""",
}
MEASURE = """
import pyxphi
work(); stream.synchronize()
work(); before = mark()
with pyxphi.offload("k", stream=stream):
    for _ in range(4):
        work()
after = mark()
with pyxphi.region("wait"):
    stream.synchronize()
print(milliseconds(before, after) / 1e3)
"""


@pytest.mark.parametrize("library", SETUPS)
def test_a_real_stream(library, tmp_path):
    gpus = run("nvidia-smi", "-L", status=None).stdout if shutil.which("nvidia-smi") else ""
    if "GPU-" not in gpus or not importlib.util.find_spec(library):
        pytest.skip(f"needs an NVIDIA GPU and {library}")
    folder, script = tmp_path / "run", write_script(tmp_path, SETUPS[library] + MEASURE)
    truth_s = float(run(*PYXPHI, "record", "-o", folder, script).stdout.split()[0])
    assert offloads_of(folder)["k"]["device_s"] == pytest.approx(truth_s, rel=0.01)
    [interval] = intervals_of(folder)
    assert event_of(folder, "k")["start_ns"] <= interval["start_ns"]
    assert (
        event_of(folder, "k")["end_ns"] < interval["end_ns"] <= event_of(folder, "wait")["end_ns"]
    )
    assert device_tracks(rank_of(folder))[interval["track"]].identity in gpus
