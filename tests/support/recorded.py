"""Recording inside the test's own process."""

import contextlib
import time
from types import SimpleNamespace

import pyxphi
from pyxphi.log.journal_reader import JournalLog
from pyxphi.recording.session import current_context


@contextlib.contextmanager
def recorded(tmp_path, **options):
    """After the block, the result has `run`, `profile` and `events`."""
    result = SimpleNamespace(folder=tmp_path / "run")
    with pyxphi.record(result.folder, **{"power": "off", **options}):
        yield result
    result.run = pyxphi.load(result.folder)
    result.profile, result.events = result.run.profile(), result.run.events()


def wait_for_new_rows(table_name):
    """Until the running recording holds a sample that was begun after this call."""
    journal = current_context().journal.path
    for _ in range(2):
        rows = JournalLog(journal).length(table_name)
        while JournalLog(journal).length(table_name) == rows:
            time.sleep(0.002)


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
