import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pyxphi.analysis.logs import open_run
from pyxphi.analysis.mpi.trace import function_names, trace_of
from pyxphi.log.tables.mpi import MPI_CALLS, Action
from pyxphi.recording.instruments import mpi_tracing
from tests.support.launch import PYTHON, PYXPHI, is_open_mpi, mpirun, run, write_script
from tests.support.results import analysed, messages_of

pytestmark = pytest.mark.multirank

PROGRAMS = Path(__file__).with_name("mpi_programs")
QUIET = {"PYXPHI_POWER": "off"}


def record(folder, ranks, script, *arguments, status=0):
    if isinstance(script, str):
        script = write_script(folder, script)
    command = (*PYXPHI, "record", "-o", folder / "run", script, *arguments)
    return run(*mpirun(ranks), *command, env=QUIET, status=status)


def calls_of(rank):
    rows, names = rank.read(MPI_CALLS.name), function_names(rank)
    calls = [(names[row["function"]], int(row["bytes"])) for row in rows[rows["continues"] == 0]]
    return [call for call in calls if call[0].startswith("MPI_")]


def test_every_point_to_point_form_is_matched(tmp_path):
    record(tmp_path, 3, PROGRAMS / "every_form.py")
    logs = open_run(tmp_path / "run")
    messages = messages_of(logs)
    buffers = messages[(messages["tag"] > 0) & (messages["tag"] < 100)]
    repeats = {13: 40, 14: 2, 20: 2, 21: 0}
    tags = range(1, 24 if 23 in buffers["tag"] or not is_open_mpi() else 23)
    expected = Counter(
        {
            (rank, (rank + 1) % 3, tag, 8 * tag): repeats.get(tag, 1)
            for rank in range(3)
            for tag in tags
        }
    )
    expected[0, 2, 21, 8 * 21] = 1
    assert Counter(buffers[["sender", "receiver", "tag", "bytes"]].tolist()) == expected
    assert np.count_nonzero(messages["tag"] == 1000) == 3
    assert np.all(messages["send_start_ns"] <= messages["receive_end_ns"])
    faults = trace_of(logs).graph.faults
    assert faults == dict.fromkeys(faults, 0)
    assert analysed("pop", logs.folder)["unavailable"] == {}


def test_every_collective_has_its_bytes_and_meets(tmp_path):
    result = record(tmp_path, 3, PROGRAMS / "every_collective.py", tmp_path / "file")
    logs = open_run(tmp_path / "run")
    for number, expected in map(json.loads, result.stdout.splitlines()):
        calls = calls_of(logs.ranks[number])
        assert [list(call) for call in calls if call[1] and call[0] != "MPI_Wait"] == expected
        assert {"MPI_Put", "MPI_Win_fence", "MPI_File_write_at_all"} <= {name for name, _ in calls}
    assert analysed("pop", logs.folder)["unavailable"] == {}


def test_a_recording_that_begins_late_knows_earlier_communicators_and_requests(tmp_path):
    source = """
    import sys
    import pyxphi
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    backwards = world.Split(0, -world.rank)
    peer = 1 - backwards.rank
    persistent = [backwards.Recv_init(bytearray(4), peer, 1), backwards.Send_init(b"four", peer, 1)]
    for folder in sys.argv[1:]:
        early = backwards.Irecv(bytearray(9), peer, 2)
        with pyxphi.record(folder):
            MPI.Prequest.Startall(persistent)
            MPI.Request.Waitall(persistent)
            backwards.Send(b"early", peer, 2)
            early.Wait()
            with pyxphi.paused():
                backwards.Sendrecv(b"paused", peer, 2, bytearray(9), peer, 2)
            backwards.Barrier()
    """
    folders = tmp_path / "first", tmp_path / "second"
    run(*mpirun(2), PYTHON, write_script(tmp_path, source), *folders, env=QUIET)
    for logs in map(open_run, folders):
        messages = messages_of(logs)[["sender", "receiver", "tag", "bytes"]]
        assert messages.tolist() == [(1, 0, 1, 4), (1, 0, 2, 5), (0, 1, 1, 4), (0, 1, 2, 5)]
        names = ["MPI_Startall", "MPI_Waitall", "MPI_Send", "MPI_Wait", "MPI_Barrier"]
        assert [name for name, _ in calls_of(logs.ranks[0])] == names
        assert logs.ranks[0].log.read("mpi/pauses")["calls"].tolist() == [1]
        assert trace_of(logs).communicators[1].ranks.tolist() == [1, 0]


def test_too_late_is_said_once_and_declared_regions_take_over(tmp_path):
    source = """
    import sys, time
    from mpi4py import MPI
    import pyxphi

    with pyxphi.record(sys.argv[1]):
        time.sleep(0.6 * MPI.COMM_WORLD.rank)
        with pyxphi.region("sum", kind="reduce"):
            MPI.COMM_WORLD.allreduce(1)
    """
    result = run(*mpirun(2), PYTHON, write_script(tmp_path, source), tmp_path / "run", env=QUIET)
    assert result.stderr.count("import pyxphi first") == 1
    figures = analysed("pop", tmp_path / "run")
    assert figures["source"] == "declared regions"
    assert 0.5 <= figures["load_balance"] < 0.9
    assert figures["serialisation_efficiency"] is None


def test_threads_spins_and_failed_calls(tmp_path):
    source = """
    import threading
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    peer = 1 - world.rank

    def chatter(tag):
        for _ in range(50):
            requests = [world.Irecv(bytearray(9), peer, tag), world.Isend(bytes(tag), peer, tag)]
            MPI.Request.Waitall(requests)

    threads = [threading.Thread(target=chatter, args=(tag,)) for tag in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for _ in range(5000):
        world.Iprobe(peer, 99)
    try:
        world.Send(b"", 77)
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_RANK
    """
    record(tmp_path, 2, source)
    logs = open_run(tmp_path / "run")
    assert Counter(messages_of(logs)[["tag", "bytes"]].tolist()) == {(n, n): 100 for n in (1, 2, 3)}
    assert analysed("mpi", logs.folder)["functions"]["MPI_Iprobe"]["calls"] == 10000
    rows = logs.ranks[0].log.read("mpi/calls")
    assert np.count_nonzero(rows["action"] == Action.FAILED) == 1
    # The threads' requests share handles, and yet each thread ends those that it began.
    begun, ended = (
        sorted(rows[np.isin(rows["action"], actions)][["request", "thread", "tag"]].tolist())
        for actions in (
            (Action.START_SEND, Action.START_RECEIVE),
            (Action.END_SEND, Action.END_RECEIVE),
        )
    )
    assert (len(begun), ended) == (300, begun)
    assert (
        "several threads"
        in analysed("pop", logs.folder)["unavailable"]["ideal_runtime_s"]["reason"]
    )


def test_handles_that_come_back_are_not_taken_for_what_they_were(tmp_path):
    """Hundreds of requests end in a seeded order, and each datatype gets the last one's handle."""
    source = """
    import random
    from mpi4py import MPI

    world, shuffle = MPI.COMM_WORLD, random.Random(7).shuffle
    for first_tag in (1, 301):
        requests = []
        for tag in range(first_tag, first_tag + 300):
            requests.append(world.Irecv(bytearray(tag), 0, tag))
            datatype = MPI.BYTE.Create_contiguous(tag).Commit()
            requests.append(world.Isend([bytes(tag), 1, datatype], 0, tag))
            datatype.Free()
        shuffle(requests)
        for request in requests:
            request.Wait()
    """
    record(tmp_path, 1, source)
    (rank,) = open_run(tmp_path / "run").ranks
    rows = rank.read("mpi/calls")
    for action in (Action.START_SEND, Action.END_SEND, Action.END_RECEIVE):
        found = rows[rows["action"] == action][["tag", "bytes"]].tolist()
        assert sorted(found) == [(tag, tag) for tag in range(1, 601)]


def test_rows_keep_their_order_round_the_ring_and_behind_a_shared_handle(tmp_path):
    """Small sends are complete from the start, so MPI gives all of them one handle."""
    source = """
    from mpi4py import MPI

    world, into = MPI.COMM_WORLD, bytearray(1)
    for first_tag in range(0, 30_000, 5):
        tags = range(first_tag, first_tag + 5)
        receives = [world.Irecv(into, 0, tag) for tag in tags]
        MPI.Request.Waitall([world.Isend(b"x", 0, tag) for tag in tags] + receives)
    """
    record(tmp_path, 1, source)
    rows = open_run(tmp_path / "run").ranks[0].read("mpi/calls")
    assert rows.nbytes > mpi_tracing._CALLS_RING_BYTES
    for action in (Action.START_RECEIVE, Action.START_SEND, Action.END_SEND, Action.END_RECEIVE):
        assert np.array_equal(rows["tag"][rows["action"] == action], np.arange(30_000))


def test_calls_survive_a_kill(tmp_path):
    source = """
    import os, signal
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    for _ in range(10):
        world.Sendrecv(b"x", 1 - world.rank, 0, bytearray(1))
    if world.rank == 0:
        world.Recv(bytearray(1), 1, 1)
        os.kill(os.getpid(), signal.SIGKILL)
    world.Send(b"x", 0, 1)
    world.Recv(bytearray(1), 0, 2)
    """
    record(tmp_path, 2, source, status=None)
    logs = open_run(tmp_path / "run")
    assert not logs.complete
    assert np.count_nonzero(messages_of(logs)["tag"] == 0) == 20


def test_a_pool_of_futures_runs_and_is_traced(tmp_path):
    source = """
    from mpi4py.futures import MPICommExecutor

    with MPICommExecutor() as executor:
        if executor:
            print(sum(executor.map(abs, range(-50, 0))))
    """
    assert record(tmp_path, 3, source).stdout == "1275\n"
    traffic = analysed("mpi", tmp_path / "run")["traffic"]
    pairs = zip(traffic["sender"], traffic["messages"], strict=True)
    assert sum(count for sender, count in pairs if sender == 0) >= 50
    assert "threads" in analysed("pop", tmp_path / "run")["unavailable"]["load_balance"]["reason"]
