import os

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_options_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PYXPHI_", "PAPI_EVENTS", "OFFLOAD_REPORT")):
            monkeypatch.delenv(name)
