import pytest

from pyxphi.sensors import custom


@pytest.fixture
def root(tmp_path):
    """What stands for /sys."""
    return tmp_path / "sys"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture(autouse=True)
def no_sensors_from_elsewhere(monkeypatch):
    for vendor in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{vendor}_VISIBLE_DEVICES", raising=False)
    yield
    custom.added.clear()
