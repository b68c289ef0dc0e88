import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyxphi
from pyxphi.analysis import scratch
from pyxphi.analysis.logs import open_run
from pyxphi.analysis.mpi.trace import trace_of
from pyxphi.log.tables.mpi import ANY_PEER, Action
from tests.support.mpi_logs import (
    LARGE,
    call,
    collective,
    exchange,
    part,
    receive,
    send,
    write_chain,
    write_imbalance,
    write_programs,
)
from tests.support.results import analysed, messages_of


def ideal_s(folder, programs, ends_s, **more):
    write_programs(folder, programs, None, each=[{"end_s": end_s} for end_s in ends_s], **more)
    return analysed("pop", folder)["ideal_runtime_s"]


def started(start_s, action, peer, request, **columns):
    return call("MPI_Start", start_s, start_s, part(action, peer, request=request, **columns))


def ended(start_s, end_s, action, peer, request, **columns):
    return call("MPI_Wait", start_s, end_s, part(action, peer, request=request, **columns))


@pytest.mark.parametrize(("size", "expected_s"), [(LARGE - 1, 5), (LARGE, 7)])
def test_only_a_large_send_waits_for_its_receive(tmp_path, size, expected_s):
    programs = [[send(1, 3, 1, size)], [receive(3, 3, 0)]]
    assert ideal_s(tmp_path, programs, (7, 3)) == pytest.approx(expected_s)


def test_a_large_send_waits_for_the_post_and_not_for_the_wait(tmp_path):
    receiver = [started(2, Action.START_RECEIVE, 0, 1), ended(4, 4, Action.END_RECEIVE, 0, 1)]
    assert ideal_s(tmp_path, [[send(1, 4, 1, LARGE)], receiver], (8, 4)) == pytest.approx(6)


def test_waiting_for_a_send_costs_nothing(tmp_path):
    sender = [started(1, Action.START_SEND, 1, 1, bytes=LARGE), ended(1, 3, Action.END_SEND, 1, 1)]
    assert ideal_s(tmp_path, [sender, [receive(3, 3, 0)]], (7, 3)) == pytest.approx(5)


@pytest.mark.parametrize(("function", "expected_s"), [("MPI_Bcast", 7), ("MPI_Reduce", 5)])
def test_all_collectives_but_reduce_hold_everyone(tmp_path, function, expected_s):
    programs = [[collective(start_s, start_s, function, root=1)] for start_s in (1, 3)]
    assert ideal_s(tmp_path, programs, (5, 3)) == pytest.approx(expected_s)


def test_an_ideal_runtime_above_the_real_one_is_reported_as_it_is(tmp_path):
    programs = [[collective(start_s, start_s, "MPI_Bcast", root=0)] for start_s in (1, 3)]
    figures = analysed("pop", write_programs(tmp_path, programs, 5))
    assert figures["transfer_efficiency"] == pytest.approx(7 / 5)
    assert "exceeds" in figures["notes"][0]


def test_a_non_blocking_collective_blocks_at_its_wait(tmp_path):
    programs = [
        [
            started(at_s, Action.START_COLLECTIVE, -1, 1),
            ended(wait_s, 5, Action.END_COLLECTIVE, -1, 1),
        ]
        for at_s, wait_s in ((1, 2), (3, 3))
    ]
    assert ideal_s(tmp_path, programs, (7, 5)) == pytest.approx(5)


def test_collectives_meet_by_communicator(tmp_path):
    programs = [
        [collective(at_s, 4, communicator=2 + rank % 2)] for rank, at_s in enumerate((1, 4, 2, 3))
    ]
    groups = [range(0, 4, 2), range(1, 4, 2)]
    assert ideal_s(tmp_path, programs, (9, 4, 4, 4), communicators=groups) == pytest.approx(7)


def test_a_probe_waits_for_the_send_and_takes_nothing(tmp_path):
    receiver = [call("MPI_Probe", 0, 3, part(Action.PROBE, 0)), receive(5, 5, 0)]
    assert ideal_s(tmp_path, [[send(2, 2, 1)], receiver], (2, 5)) == pytest.approx(4)


def test_a_large_send_to_a_matched_probe_waits_for_its_receive(tmp_path):
    receiver = [
        call("MPI_Mprobe", 0, 1, part(Action.CLAIM, 0, request=1)),
        call("MPI_Mrecv", 3, 4, part(Action.RECEIVE, 0, request=1)),
    ]
    assert ideal_s(tmp_path, [[send(1, 4, 1, LARGE)], receiver], (8, 4)) == pytest.approx(7)


def test_file_access_keeps_its_length(tmp_path):
    assert ideal_s(
        tmp_path, [[call("MPI_File_write", 1, 3, (Action.FIXED, {}))]], [4]
    ) == pytest.approx(4)


def test_large_sends_that_the_real_mpi_buffered_do_not_hang_the_replay(tmp_path):
    programs = [[send(1, 2, peer, LARGE), receive(3, 4, peer)] for peer in (1, 0)]
    figures = analysed("pop", write_programs(tmp_path, programs, 4))
    assert figures["ideal_runtime_s"] == pytest.approx(3)
    assert any("1 calls would deadlock" in note for note in figures["notes"])


def test_receives_match_in_the_order_of_posting_and_cancelled_ones_never(tmp_path):
    receiver = [
        started(0, Action.START_RECEIVE, 0, 9),
        ended(0, 0, Action.CANCELLED, 0, 9),
        started(0, Action.START_RECEIVE, ANY_PEER, 1, tag=-1),
        started(1, Action.START_RECEIVE, 0, 2),
        ended(1, 3, Action.END_RECEIVE, 0, 2),
        ended(4, 4, Action.END_RECEIVE, 0, 1),
    ]
    write_programs(tmp_path, [[send(2, 2, 1, size=10), send(3, 3, 1, size=20)], receiver], 4)
    messages = messages_of(open_run(tmp_path))
    columns = ["sender", "receiver", "bytes", "send_start_ns", "post_ns", "receive_end_ns"]
    assert messages[columns].tolist() == [(0, 1, 20, 3e9, 1e9, 3e9), (0, 1, 10, 2e9, 0, 4e9)]


def test_long_traces_match_whichever_side_is_ahead(tmp_path):
    """Rank 1 probes before each receive, and takes the tags in an order of its own."""
    tags = np.random.default_rng(0).integers(0, 3, 1500).tolist()
    for order in (1, -1):
        late, early = (2, 1)[::order]
        sender = [send(0, late, 1, size=number, tag=tag) for number, tag in enumerate(tags)]
        receiver = [
            call(name, 0, early, part(action, 0, tag=tag))
            for tag in sorted(tags)
            for name, action in (("MPI_Probe", Action.PROBE), ("MPI_Recv", Action.RECEIVE))
        ]
        logs = open_run(write_programs(tmp_path / str(order), [sender, receiver], 2))
        in_order = np.argsort(tags, kind="stable").tolist()
        assert messages_of(logs)["bytes"].tolist() == in_order
        assert trace_of(logs).links[len(tags) :: 2].tolist() == in_order


def test_a_trace_too_large_for_memory_gives_the_same_figures(tmp_path, monkeypatch):
    expected = analysed("pop", write_chain(tmp_path)), analysed("mpi", tmp_path)
    monkeypatch.setattr(scratch, "_LARGEST_ARRAY_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(scratch, "_RELEASE_PERIOD_S", 0.001)
    monkeypatch.setattr(scratch, "BATCH_ROWS", 1)
    assert (analysed("pop", tmp_path), analysed("mpi", tmp_path)) == expected


def test_an_exchange_with_a_late_partner_waits_for_a_late_sender(tmp_path):
    programs = [[exchange(1, 3, 1, LARGE)], [exchange(3, 3, 0, LARGE)]]
    waits = analysed("mpi", write_programs(tmp_path, programs, 3))["waits"]
    assert (waits["late_sender_s"], waits["late_receiver_s"]) == ([2], [0])


def test_the_critical_path_follows_a_chain(tmp_path):
    activity = analysed("mpi", write_chain(tmp_path))
    assert activity["critical_path"]["regions_s"] == {f"stage {rank}": 1 for rank in range(4)}
    waits = activity["waits"]
    assert (waits["waiter"], waits["awaited"]) == ([1, 2, 3], [0, 1, 2])
    assert waits["late_sender_s"] == waits["waiting_s"] == [1, 2, 3]
    assert activity["regions"]["pass"]["waiting_mean_s"] == 6 / 4
    assert activity["traffic"] == {
        "sender": [0, 1, 2],
        "receiver": [1, 2, 3],
        "messages": [1, 1, 1],
        "bytes": [8, 8, 8],
    }


def test_everyone_waits_for_the_last_to_reach_a_collective(tmp_path):
    activity = analysed("mpi", write_imbalance(tmp_path))
    assert activity["waits"]["awaited"] == [3, 3, 3]
    assert activity["waits"]["collective_s"] == [3, 2, 1]
    assert activity["critical_path"]["ranks_s"] == [0, 0, 0, 4]
    assert activity["functions"] == {"MPI_Barrier": {"calls": 4, "total_s": 6, "bytes": 0}}


def test_the_json_lists_the_longest_waits_and_the_frame_all(tmp_path, monkeypatch):
    monkeypatch.setattr("pyxphi.analysis.mpi.activity.MOST_AWAITED_RANKS", 1)
    programs = [[receive(0, 1, 1), receive(1, 3, 2)], [send(1, 1, 0)], [send(3, 3, 0)]]
    activity = analysed("mpi", write_programs(tmp_path, programs, 3))
    assert (activity["waits"]["awaited"], activity["awaited_s"]) == ([2], [0, 1, 2])
    assert pyxphi.load(tmp_path).waits()["waiting_s"].tolist() == [1, 2]


def test_a_late_receiver_and_a_spinning_receiver(tmp_path):
    spinner = [
        started(3, Action.START_RECEIVE, 1, 1),
        call("MPI_Test", 3, 5, (Action.POLL, {"request": 1000})),
        call("MPI_Test", 5, 5, part(Action.END_RECEIVE, 1, request=1)),
    ]
    programs = [[send(1, 3, 1), *spinner], [receive(3, 3, 0), send(4.5, 4.5, 0)]]
    activity = analysed("mpi", write_programs(tmp_path, programs, 5))
    waits = activity["waits"]
    assert (waits["waiter"], waits["late_receiver_s"], waits["late_sender_s"]) == ([0], [2], [1.5])
    assert activity["functions"]["MPI_Test"]["calls"] == 1001


def test_waits_need_aligned_clocks_and_the_replay_does_not(tmp_path):
    each = [{"attrs": {"clock": {"domain": node}}} for node in "ab"]
    write_programs(tmp_path, [[collective(1, 3)], [collective(2, 3)]], 3, each=each)
    activity = analysed("mpi", tmp_path)
    assert activity["waits"] is activity["critical_path"] is None
    assert "clocks" in activity["unavailable"]["waits"]["reason"]
    assert analysed("pop", tmp_path)["ideal_runtime_s"] == pytest.approx(2)


RANKS = 3
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["work", "work", "eager", "rendezvous", "exchange", "barrier"]),
        st.permutations(range(RANKS)),
        st.integers(0, 5),
    ),
    max_size=25,
)


def simulate(steps, has_network):
    """Runs the steps one after another, which is a valid order for a program made this way."""
    clocks, programs = [1] * RANKS, [[] for _ in range(RANKS)]
    for kind, (one, other, _), amount in steps:
        cost, both = amount * has_network, max(clocks[one], clocks[other])
        if kind == "work":
            clocks[one] += amount
        elif kind == "barrier":
            for rank in range(RANKS):
                programs[rank].append(collective(clocks[rank], max(clocks) + cost))
            clocks = [max(clocks) + cost] * RANKS
        elif kind == "exchange":
            for rank, peer in ((one, other), (other, one)):
                programs[rank].append(exchange(clocks[rank], both + cost, peer, LARGE * amount))
                clocks[rank] = both + cost
        else:
            sent = clocks[one] if kind == "eager" else both + cost
            programs[one].append(send(clocks[one], sent, other, LARGE * (kind != "eager")))
            programs[other].append(receive(clocks[other], both + cost, one))
            clocks[one], clocks[other] = sent, both + cost
    return programs, clocks


@settings(max_examples=40)
@given(STEPS)
def test_the_replay_equals_the_same_program_on_a_free_network(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("run")
    steps = [("barrier", (0, 1, 2), 0), *steps]  # Ranks that never talk have no replay.
    programs, ends_s = simulate(steps, has_network=True)
    assert ideal_s(folder, programs, ends_s) == pytest.approx(
        max(simulate(steps, has_network=False)[1])
    )
    assert analysed("mpi", folder)["critical_path"]["length_s"] == pytest.approx(max(ends_s))
