"""Regions that go from one asyncio task to another, and more tasks than there are lanes."""

import asyncio

import pyxphi
from tests.support.native import call_paths
from tests.support.needs import PROJECT_ROOT
from tests.support.recorded import recorded


def test_begin_in_one_cell_of_a_real_notebook_pairs_with_end_in_a_later_one(tmp_path, monkeypatch):
    from jupyter_client.manager import run_kernel

    monkeypatch.setenv("PYTHONPATH", str(PROJECT_ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        "import asyncio, pyxphi",
        f"recording = pyxphi.record('{tmp_path}/run'); recording.__enter__()",
        "pyxphi.begin('study')",
        "with pyxphi.region('step'): await asyncio.sleep(0)",
        "pyxphi.end('study')",
        "recording.__exit__(None, None, None)",
    ]
    with run_kernel(kernel_name="python3") as kernel:
        for cell in cells:
            assert kernel.execute_interactive(cell, timeout=60)["content"]["status"] == "ok"
    run = pyxphi.load(tmp_path / "run")
    assert call_paths(run) == {("", "study"): 1, ("study", "step"): 1}
    assert not run.events().open.any()


def test_a_task_and_its_thread_end_what_the_other_has_begun(tmp_path, capfd):
    async def swap():
        pyxphi.end("before")
        pyxphi.begin("after")

    with recorded(tmp_path) as result:
        pyxphi.begin("before")
        asyncio.run(swap())
        pyxphi.end("after")
    assert result.events.open.tolist() == [False, False]
    assert capfd.readouterr().err == ""


def test_more_live_tasks_than_lanes_are_counted_and_the_limit_is_named(tmp_path, capfd):
    async def wait(event):
        with pyxphi.region("wait"):
            await event.wait()

    async def main():
        event = asyncio.Event()
        tasks = [asyncio.create_task(wait(event)) for _ in range(65_600)]
        await asyncio.sleep(0)
        event.set()
        await asyncio.gather(*tasks, wait(event))

    with recorded(tmp_path) as result:
        asyncio.run(main())
    assert (result.profile.calls["wait"], result.run.summary()["dropped_events"]) == (65_535, 66)
    assert capfd.readouterr().err.count("limit of 65,535") == 1
    assert any("limit of 65,535" in caveat for caveat in result.run.caveats)
