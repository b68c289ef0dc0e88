import os
import shutil

import numpy as np
import pytest

from pyxphi.log.follower import Follower
from pyxphi.log.journal import HostJournal
from pyxphi.log.journal_tail import ReplacedError
from pyxphi.log.recovery import finish_log
from pyxphi.log.schema import Column, Table

NUMBERS = Table("numbers", (Column("value", "i8"),))
RING_ROWS = 1024


def start(folder, run_id="a"):
    journal = HostJournal(folder, 0, use_cycle_counter=False)
    journal.describe("/", run_id=run_id)
    writer = journal.open_table(NUMBERS, ring_bytes=8 * RING_ROWS)
    journal.file.flush_notes()
    return journal, lambda *span: writer.append_bytes(np.arange(*span).tobytes())


def take(follower):
    with follower.advanced():
        rows, first, skipped = follower.take(NUMBERS, most_rows=10**6)
    return rows["value"].tolist(), first, skipped


def test_each_row_comes_once_as_the_ring_goes_round_and_the_log_becomes_hdf5(tmp_path):
    (journal, append), follower = start(tmp_path), Follower(tmp_path, 0)
    for first in range(0, 9000, 300):
        append(first, first + 300)
        assert take(follower) == (list(range(first, first + 300)), first, 0)
        assert take(follower)[0] == []
    append(9000, 9005)
    journal.close()
    finish_log(tmp_path, 0)
    assert take(follower) == (list(range(9000, 9005)), 9000, 0)
    assert follower.is_final


def test_rows_that_have_left_the_ring_are_counted_as_skipped(tmp_path):
    journal, append = start(tmp_path)
    append(0, 50_000)
    values, first, skipped = take(Follower(tmp_path, 0))
    journal.close()
    assert values == list(range(first, 50_000))
    assert skipped == first
    assert RING_ROWS / 2 < len(values) <= RING_ROWS


def test_notes_are_taken_in_once_whether_they_lie_in_the_ring_or_the_file(tmp_path):
    (journal, _), follower = start(tmp_path), Follower(tmp_path, 0)
    for count in range(1, 20):
        journal.append_note("list", {"number": count})
        if count % 3 == 0:
            journal.file.flush_notes()
        with follower.advanced() as log:
            assert [note["number"] for note in log.notes("list")] == list(range(1, count + 1))
    journal.close()


@pytest.mark.parametrize("is_finished", [False, True])
def test_another_run_in_the_same_place_is_noticed(tmp_path, is_finished):
    (journal, _), follower = start(tmp_path), Follower(tmp_path, 0)
    take(follower)
    journal.close()
    shutil.rmtree(journal.path)
    start(tmp_path, run_id="b")[0].close()
    if is_finished:
        finish_log(tmp_path, 0)
    with pytest.raises(ReplacedError):
        take(follower)


def test_no_file_stays_open(tmp_path):
    (journal, append), follower = start(tmp_path), Follower(tmp_path, 0)
    append(0, 10)
    journal.close()
    before = os.listdir("/proc/self/fd")
    assert len(take(follower)[0]) == 10
    assert os.listdir("/proc/self/fd") == before
