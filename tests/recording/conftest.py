import pytest

from pyxphi import notices


@pytest.fixture(autouse=True)
def no_warning_was_given_yet(monkeypatch):
    """A process warns of each topic once, and other tests have run in this one."""
    monkeypatch.setattr(notices, "_warned_topics", set())
