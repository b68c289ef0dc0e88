"""The repeating of live tests, seen from outside a pytest of its own."""

import re

import pytest

from tests.support.launch import PYTHON, run, write_script
from tests.support.needs import PROJECT_ROOT
from tests.support.stalls import REPEATS

TESTS = """
    import os, signal, time
    import pytest
    from tests.support.stalls import WATCH

    folders = []

    @pytest.fixture
    def stall(request):
        def stall():
            watchers = request.node.stash[WATCH].process.pid
            os.killpg(watchers, signal.SIGSTOP)
            time.sleep(0.15)
            os.killpg(watchers, signal.SIGCONT)
        return stall

    @pytest.mark.repeats_on_stall(limit_ms=50)
    def test_stalls_once(stall, tmp_path):
        folders.append(tmp_path)
        stall()
        assert len(set(folders)) == 2

    @pytest.mark.repeats_on_stall(limit_ms=50)
    def test_stalls_always(stall):
        stall()
        assert False

    @pytest.mark.repeats_on_stall(limit_ms=60_000)
    def test_is_wrong():
        assert False

    def test_is_not_marked():
        assert False
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_only_a_failure_during_a_stall_is_repeated_and_every_repeat_shows(tmp_path, workers):
    script = write_script(tmp_path, TESTS, "test_live.py")
    flags = ("-q", "-p", "tests.support.stalls", "-n", workers, "--basetemp", tmp_path / "tmp")
    env = {"PYTHONPATH": PROJECT_ROOT}
    said = run(PYTHON, "-m", "pytest", *flags, script, env=env, cwd=tmp_path, status=1).stdout
    assert f"3 failed, 1 passed, {1 + REPEATS} rerun" in said
    repeats = re.findall(r"^REPEATED \S+::(\w+): longest stall ([\d.]+) ms", said, re.MULTILINE)
    assert [name for name, _ in repeats] == ["test_stalls_once", *["test_stalls_always"] * REPEATS]
    assert all(float(stall_ms) > 50 for _, stall_ms in repeats)
    given_up = re.findall(r"^NOT REPEATED \S+::(\w+)", said, re.MULTILINE)
    assert given_up == ["test_stalls_always", "test_is_wrong"]
