import ctypes
import itertools
import os
import random
import struct
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyxphi
from pyxphi.log import _journal
from pyxphi.log.journal import Journal
from pyxphi.log.journal_reader import JournalLog
from pyxphi.log.reader import open_rank
from pyxphi.log.recovery import finish_log
from pyxphi.log.schema import Column, Table
from tests.support.power import wait_until

NUMBERS = Table("group/numbers", (Column("value", "i8", "B"), Column("writer", "u1")))


def finished(journal, folder):
    journal.close()
    journal.release()
    finish_log(folder, 0)
    return open_rank(folder, 0)


@pytest.mark.parametrize("seed", range(3))
def test_snapshots_are_exact_while_rows_move_from_ring_to_spill_to_chunks(tmp_path, seed):
    choices, journal = random.Random(seed), Journal(tmp_path, 0, use_cycle_counter=False)
    writer = journal.open_table(NUMBERS, ring_bytes=2048)
    rows = np.zeros(40_000, NUMBERS.fields)
    rows["value"] = np.arange(len(rows))
    written, snapshots = 0, []
    while written < len(rows):
        piece = rows[written : written + choices.choice([1, 7, 300, 5000])]
        writer.append_bytes(piece.tobytes())
        written += len(piece)
        snapshots.append((JournalLog(journal.path), written))
        snapshot, length = choices.choice(snapshots)
        assert np.array_equal(snapshot.read(NUMBERS.name), rows[:length])
    log = finished(journal, tmp_path)
    assert np.array_equal(log.read(NUMBERS.name), rows)
    assert np.array_equal(snapshots[0][0].read(NUMBERS.name), rows[: snapshots[0][1]])
    assert log.schemas[NUMBERS.name] == NUMBERS


@pytest.mark.parametrize("has_isal", [True, False])
def test_rows_of_any_width_come_back_from_their_chunks(tmp_path, monkeypatch, has_isal):
    if not has_isal:
        monkeypatch.setitem(sys.modules, "isal", None)
    journal, written = Journal(tmp_path, 0, use_cycle_counter=False), {}
    for width, ring_bytes in itertools.product((1, 7, 8, 20, 48), (0, 1 << 19)):
        columns = tuple(Column(f"byte_{number}", "u1") for number in range(width))
        writer = journal.open_table(Table(f"{width}-{ring_bytes}", columns), ring_bytes)
        written[writer.table.name] = random.Random(0).randbytes(width * (2 * writer.chunk_rows + 3))
        writer.append_bytes(written[writer.table.name])
    finished(journal, tmp_path)
    with h5py.File(tmp_path / "rank-00000.h5") as log:
        assert {name: log[name][:].tobytes() for name in written} == written


def test_the_packer_sleeps_until_there_is_a_whole_chunk(tmp_path):
    def packer_sleep_count():
        for thread in set(Path("/proc/self/task").iterdir()) - older_threads:
            status = dict(
                line.split(":\t") for line in (thread / "status").read_text().splitlines()
            )
            if status["Name"] == "pyxphi-packer":
                return int(status["voluntary_ctxt_switches"])
        return None

    older_threads = set(Path("/proc/self/task").iterdir())
    journal = Journal(tmp_path, 0, use_cycle_counter=False)
    writer = journal.open_table(NUMBERS)
    writer.append_bytes(bytes(9 * (writer.chunk_rows - 1)))

    def stays_asleep():
        sleeps = packer_sleep_count()
        time.sleep(0.3)
        return sleeps and sleeps == packer_sleep_count()

    wait_until(stays_asleep, limit_s=10)
    assert writer.ring.unpacked_rows == writer.chunk_rows - 1
    writer.append(0, 0)
    wait_until(lambda: not writer.ring.unpacked_rows)
    assert finished(journal, tmp_path).length(NUMBERS.name) == writer.chunk_rows


def test_finishing_deletes_nothing_but_the_journal_from_the_ring_folder(tmp_path):
    journal = Journal(tmp_path, 0, use_cycle_counter=False, ring_folder=tmp_path / "local")
    journal.open_table(NUMBERS, ring_bytes=0).append_bytes(bytes(9 * 1000))
    (tmp_path / "local" / "results").touch()
    assert finished(journal, tmp_path).length(NUMBERS.name) == 1000
    assert os.listdir(tmp_path / "local") == ["results"]


def test_converters_that_meet_take_turns(tmp_path):
    journal, rows = (
        Journal(tmp_path, 0, use_cycle_counter=False),
        random.Random(0).randbytes(90_000),
    )
    journal.open_table(NUMBERS).append_bytes(rows)
    journal.close()
    journal.release()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(finish_log, [tmp_path] * 4, [0] * 4))
    assert open_rank(tmp_path, 0).read(NUMBERS.name).tobytes() == rows
    assert os.listdir(tmp_path) == ["rank-00000.h5"]


def test_native_threads_append_at_once(tmp_path):
    journal = Journal(tmp_path, 0, use_cycle_counter=False)
    address = journal.open_table(NUMBERS, ring_bytes=4096).address
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)
    append = signature(ctypes.c_void_p.from_address(address).value)

    def write(number):
        for first in range(0, 20_000, 100):
            rows = (struct.pack("<qB", value, number) for value in range(first, first + 100))
            append(address, b"".join(rows), 100)

    threads = [threading.Thread(target=write, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    rows = finished(journal, tmp_path).read(NUMBERS.name)
    append(address, bytes(9), 1)  # after the end this is ignored, not a crash
    for number in range(4):
        assert rows["value"][rows["writer"] == number].tolist() == list(range(20_000))


def test_a_burst_that_never_lets_go_of_the_gil_drops_nothing(tmp_path):
    timed, calls = pyxphi.region("call")(os.getpid), 1_000_000
    with pyxphi.record(tmp_path, power="off"):
        deque(itertools.starmap(timed, itertools.repeat((), calls)), maxlen=0)
        assert list(tmp_path.glob("*.journal/spill-*"))
    summary = pyxphi.load(tmp_path).summary()
    assert (summary["regions"]["call"]["calls"], summary["dropped_events"]) == (calls, 0)
    assert (tmp_path / "rank-00000.h5").stat().st_size < 10 * calls


@given(
    st.lists(st.tuples(st.integers(1, 10**10), st.integers(1, 10**10)), min_size=2, max_size=20),
    st.lists(st.integers(0, 10**11), max_size=50),
)
def test_converting_ticks_interpolates_and_keeps_their_order(steps, stamps):
    points = np.cumsum(np.array(steps, np.int64), axis=0) + 2**60
    ticks = np.array([*points[:, 0], *(stamp + points[0, 0] for stamp in stamps)], np.int64)
    ticks = ticks[ticks <= points[-1, 0]]
    converted = ticks.copy()
    _journal.ticks_to_ns(points.tobytes(), converted.view(np.uint8), 8, 0)
    expected = np.interp(ticks - 2**60, *(points - 2**60).T)
    assert np.abs(converted - 2**60 - expected).max() <= 1.001
    assert (np.diff(converted[np.argsort(ticks)]) >= 0).all()


def test_stamps_past_the_last_point_use_a_rate_from_a_long_span():
    points = np.array([[0, 0], [2_000_000_000, 1_000_000_000], [2_000_000_200, 1_000_000_140]])
    stamp = np.array([4_000_000_200])
    _journal.ticks_to_ns(points.tobytes(), stamp.view(np.uint8), 8, 0)
    assert stamp[0] == pytest.approx(2_000_000_140, abs=100)
