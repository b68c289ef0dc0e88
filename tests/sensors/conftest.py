import pytest

from pyxphi.analysis.power import readings
from pyxphi.sensors import custom


@pytest.fixture
def root(tmp_path):
    """What stands for /sys."""
    return tmp_path / "sys"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture(autouse=True)
def a_stall_of_the_machine_is_no_gap(monkeypatch):
    """tests/analysis/power has the real limit, on logs whose times are given."""
    monkeypatch.setattr(readings, "_LONGEST_PAUSE_NS", 500_000_000)


@pytest.fixture(autouse=True)
def no_sensors_from_elsewhere(monkeypatch):
    for vendor in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{vendor}_VISIBLE_DEVICES", raising=False)
    yield
    custom.added.clear()
