import pytest

from tests.support.launch import run
from tests.support.needs import PROJECT_ROOT
from tests.support.simulated_gpus import Gpus


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """Keeps one test's saved settings from the next."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def nvidia_libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvidia")
    source = PROJECT_ROOT / "tests/sensors/nvidia_stand_in.c"
    run("cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source)
    (folder / "libcuda.so.1").write_bytes((folder / "libnvidia-ml.so.1").read_bytes())
    return folder


@pytest.fixture
def gpus(nvidia_libraries, tmp_path, monkeypatch, no_options_from_the_shell):
    """Gives the processes that a test starts simulated cards, and an empty sysfs."""
    gpus = Gpus(tmp_path / "gpus").create()
    (tmp_path / "sys").mkdir()
    for name, value in gpus.env.items():
        monkeypatch.setenv(name, value)
    for name in ("SLURM_JOB_ID", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvidia_libraries), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(PROJECT_ROOT), prepend=":")
    monkeypatch.setenv("PYXPHI_SYSFS", str(tmp_path / "sys"))
    return gpus
