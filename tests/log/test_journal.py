import itertools
import os
import random
import zlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyxphi
from pyxphi.log import _journal
from pyxphi.log import journal as journal_module
from pyxphi.log.journal import HostJournal as Journal
from pyxphi.log.journal_reader import JournalLog
from pyxphi.log.reader import open_rank
from pyxphi.log.recovery import finish_log
from pyxphi.log.schema import Column, Table
from tests.support.power import wait_until

NUMBERS = Table("group/numbers", (Column("value", "i8", "B"), Column("writer", "u1")))


def finished(journal, folder):
    journal.close()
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


def test_rows_of_any_width_come_back_from_their_chunks(tmp_path):
    journal, written = Journal(tmp_path, 0, use_cycle_counter=False), {}
    for width, ring_bytes in itertools.product((1, 7, 8, 20, 48), (0, 1 << 19)):
        columns = tuple(Column(f"byte_{number}", "u1") for number in range(width))
        writer = journal.open_table(Table(f"{width}-{ring_bytes}", columns), ring_bytes)
        written[writer.table.name] = random.Random(0).randbytes(
            width * (2 * writer.ring.chunk_rows + 3)
        )
        writer.append_bytes(written[writer.table.name])
    finished(journal, tmp_path)
    with h5py.File(tmp_path / "rank-00000.h5") as log:
        assert {name: log[name][:].tobytes() for name in written} == written


PIECES = st.tuples(st.binary(min_size=1, max_size=40), st.integers(1, 3000))


@given(st.lists(PIECES, max_size=8), st.integers(0, 40_000), st.integers(0, 99))
def test_zlib_reads_what_the_flush_thread_compresses(cycles, noise_bytes, seed):
    noise = random.Random(seed).randbytes(noise_bytes)
    plain = b"".join(cycle * count for cycle, count in cycles)
    for whole in (plain, plain + noise + plain, noise + noise, b"\xff" * noise_bytes):
        assert zlib.decompress(_journal.deflate(whole)) == whole


def test_only_whole_chunks_are_packed_while_the_run_lasts(tmp_path):
    journal = Journal(tmp_path, 0, use_cycle_counter=False)
    ring = journal.open_table(NUMBERS).ring
    chunk_rows = ring.chunk_rows
    ring.append(bytes(9 * (chunk_rows + 5)))
    wait_until(lambda: ring.packed_rows)
    assert ring.packed_rows == chunk_rows
    assert finished(journal, tmp_path).length(NUMBERS.name) == chunk_rows + 5


def test_native_code_refuses_a_table_whose_columns_are_others(tmp_path, capfd):
    journal = Journal(tmp_path, 0, use_cycle_counter=False)
    journal.open_table(NUMBERS)
    other = Table(NUMBERS.name, (Column("value", "f8"), Column("writer", "u1")))
    journal_module.Journal(journal.file).open_table(other).append(1.5, 1)
    assert finished(journal, tmp_path).length(NUMBERS.name) == 0
    assert "built for other columns" in capfd.readouterr().err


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
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(finish_log, [tmp_path] * 4, [0] * 4))
    assert open_rank(tmp_path, 0).read(NUMBERS.name).tobytes() == rows
    assert os.listdir(tmp_path) == ["rank-00000.h5"]


def test_a_burst_that_never_lets_go_of_the_gil_drops_nothing(tmp_path):
    timed, calls = pyxphi.region("call")(os.getpid), 1_000_000
    with pyxphi.record(tmp_path, power="off"):
        deque(itertools.starmap(timed, itertools.repeat((), calls)), maxlen=0)
        assert (tmp_path / "rank-00000.journal" / "chunks").stat().st_size > calls // 2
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
