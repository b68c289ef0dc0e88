import importlib.util
import platform
from pathlib import Path

import pytest

from tests.support.launch import run
from tests.support.needs import need, need_program


@pytest.fixture(scope="session")
def omp(tmp_path_factory):
    """The environment in which `--device omp` is clang's host device."""
    clang = need_program("clang-19", "clang-19")
    return {
        "PYXPHI_OMP_BUILD": f"{clang} -fopenmp -fopenmp-targets={platform.machine()}-pc-linux-gnu",
        "XDG_CACHE_HOME": tmp_path_factory.mktemp("cache"),
        "KMP_BLOCKTIME": 0,
    }


@pytest.fixture(scope="session")
def opencl():
    need(importlib.util.find_spec("pyopencl"), "pyopencl is not installed")
    need(list(Path("/etc/OpenCL/vendors").glob("*.icd")), "pocl-opencl-icd is not installed")
    return {"POCL_MAX_PTHREAD_COUNT": 2}


@pytest.fixture(scope="session")
def nvrtc():
    is_installed = importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")
    need(is_installed, "the `cuda` extra is not installed")


@pytest.fixture(scope="session")
def cuda(nvrtc, tmp_path_factory):
    """The environment in which the CUDA driver is a stand-in with two devices."""
    folder, source = tmp_path_factory.mktemp("cuda"), "libcuda_running_kernels.c"
    flags = ("-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1")
    run("cc", *flags, Path(__file__).with_name(source), "-lm", "-ldl")
    return {"LD_LIBRARY_PATH": folder}
