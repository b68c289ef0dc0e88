import os
import signal

import hypothesis
import pytest

pytest_plugins = ["tests.support.stalls"]
pytest.register_assert_rewrite("tests.support.attribution")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the programs that the tests start would
# inherit that. They do not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--only-marked-mpi", action="store_true", help="for runs under mpirun")
    parser.addoption("--marked-alone", choices=("only", "never"), help="for scripts/test")


def pytest_ignore_collect(collection_path, config):
    """Where only one mark is wanted, importing all the other tests would take too long."""
    only_alone = config.getoption("--marked-alone") == "only"
    mark = "mpi" if config.getoption("--only-marked-mpi") else "alone" if only_alone else None
    if mark and collection_path.match("test_*.py"):
        return f"mark.{mark}" not in collection_path.read_text() or None
    return None


def pytest_collection_modifyitems(config, items):
    """scripts/test runs the tests of each of two marks in a pass of their own, so none skips."""
    wants_mpi, wanted = config.getoption("--only-marked-mpi"), {}
    if wants_mpi or not config.getoption("--with-mpi"):
        wanted["mpi"] = wants_mpi
    if alone := config.getoption("--marked-alone"):
        wanted["alone"] = alone == "only"
    is_wanted = {
        item: all(bool(item.get_closest_marker(mark)) == wanted[mark] for mark in wanted)
        for item in items
    }
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted[item]])
    items[:] = [item for item in items if is_wanted[item]]


@pytest.fixture(autouse=True)
def no_options_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PYXPHI_", "PAPI_EVENTS", "OFFLOAD_REPORT")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def no_saved_settings_of_the_user(monkeypatch, tmp_path_factory):
    """A sweep would restore those that a killed one had left, and so change a real device."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
