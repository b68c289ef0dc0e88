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


def pytest_ignore_collect(collection_path, config):
    """Under mpirun, importing all the other tests would take far longer than running these."""
    if config.getoption("--only-marked-mpi") and collection_path.match("test_*.py"):
        return "mark.mpi" not in collection_path.read_text() or None
    return None


def pytest_collection_modifyitems(config, items):
    """scripts/test runs the `mpi` tests under mpirun and the rest without, so neither skips."""
    wants_mpi = config.getoption("--only-marked-mpi")
    if wants_mpi or not config.getoption("--with-mpi"):
        is_wanted = {item: bool(item.get_closest_marker("mpi")) == wants_mpi for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not is_wanted[item]])
        items[:] = [item for item in items if is_wanted[item]]


@pytest.fixture(autouse=True)
def no_options_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PYXPHI_", "PAPI_EVENTS", "OFFLOAD_REPORT")):
            monkeypatch.delenv(name)
