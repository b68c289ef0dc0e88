from pathlib import Path

import pytest

from tests.support.launch import run


@pytest.fixture(scope="session")
def with_cuda(tmp_path_factory):
    """The variables that put the stand-in in the place of NVIDIA's driver."""
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("libcuda_spinning.c")
    run("cc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": folder}
