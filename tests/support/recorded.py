"""Recording inside the test's own process."""

import contextlib
from types import SimpleNamespace

import pyxphi


@contextlib.contextmanager
def recorded(tmp_path, **options):
    """After the block, the result has `run`, `profile` and `events`."""
    result = SimpleNamespace(folder=tmp_path / "run")
    with pyxphi.record(result.folder, **{"power": "off", **options}):
        yield result
    result.run = pyxphi.load(result.folder)
    result.profile, result.events = result.run.profile(), result.run.events()


def assert_strictly_nested(events):
    for _, lane in events.groupby(["rank", "thread"]):
        stack = []
        for event in lane.itertuples():
            del stack[event.depth :]
            assert len(stack) == event.depth
            assert event.start_ns <= event.end_ns
            if stack:
                assert stack[-1].region == event.parent
                assert stack[-1].start_ns <= event.start_ns <= event.end_ns <= stack[-1].end_ns
            stack.append(event)
        for _, siblings in lane.groupby("depth"):
            assert (siblings.start_ns.to_numpy()[1:] >= siblings.end_ns.to_numpy()[:-1]).all()
