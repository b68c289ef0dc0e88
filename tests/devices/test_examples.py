"""The programs of docs/examples/ that offload, run as their first lines say."""

import pytest

from tests.support.launch import PYTHON, PYXPHI, mpirun, report_json, run
from tests.support.needs import PROJECT_ROOT

EXAMPLES = PROJECT_ROOT / "docs" / "examples"


@pytest.mark.multirank
def test_the_stencil(tmp_path):
    program = (EXAMPLES / "stencil_opencl.py", "--size", 63, "--steps", 10)
    result = run(*mpirun(2), *PYXPHI, "record", "-o", tmp_path / "run", *program)
    assert "largest error after 10 steps" in result.stdout
    figures = report_json(tmp_path / "run", "--region", "loop")["offloads"]
    halo_bytes = 2 * 10 * 2 * 65 * 8  # ranks, steps, rows, cells, bytes
    assert figures["read edges"]["bytes_from_device"] == halo_bytes
    assert figures["write halos"]["bytes_to_device"] == halo_bytes
    assert (figures["diffuse"]["calls"], figures["diffuse"]["transfer_s"]) == (20, 0)
    assert figures["diffuse"]["device_s"] > 0


def test_the_ctypes_kernel(tmp_path):
    run(PYTHON, EXAMPLES / "ctypes_kernel.py", tmp_path / "run")
    figures = report_json(tmp_path / "run")["offloads"]["logistic"]
    assert figures["bytes_to_device"] == figures["bytes_from_device"] == 3 * 200_000 * 8
    assert (
        0 < figures["transfer_s"] < figures["transfer_s"] + figures["device_s"] <= figures["host_s"]
    )
