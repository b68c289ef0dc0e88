import pytest

from pyxphi.log.folder import log_path
from pyxphi.log.tables.mpi import MPI_GROUP, MPI_PAUSES, OUTSIDE_PEER, Action
from tests.support.mpi_logs import (
    call,
    collective,
    exchange,
    receive,
    send,
    startup,
    team_rows,
    write_chain,
    write_hybrid,
    write_imbalance,
    write_programs,
)
from tests.support.results import analysed, results_of
from tests.support.synthetic import ns, write_rank

FROM_USEFUL_TIME = ("parallel_efficiency", "load_balance", "communication_efficiency")
FROM_REPLAY = ("ideal_runtime_s", "serialisation_efficiency", "transfer_efficiency")

COLUMNS = (
    "runtime_s",
    "ideal_runtime_s",
    "load_balance",
    "serialisation_efficiency",
    "transfer_efficiency",
    "communication_efficiency",
    "parallel_efficiency",
)


def exactly(expected):
    return pytest.approx(expected, rel=1e-12)


def write_alternation(folder):
    programs = [[collective(3, 3), collective(4, 6)], [collective(1, 3), collective(6, 6)]]
    return write_programs(folder, programs, 6)


def write_transfer(folder):
    return write_programs(folder, [[exchange(4, 5, 1)], [exchange(4, 5, 0)]], 5)


def assert_unavailable(figures, names, words):
    for name in names:
        assert figures[name] is None
        assert words in figures["unavailable"][name]["reason"]


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (write_imbalance, (4, 4, 5 / 8, 1, 1, 1, 5 / 8)),
        (write_chain, (4, 4, 1, 1 / 4, 1, 1 / 4, 1 / 4)),
        (write_alternation, (6, 6, 1, 2 / 3, 1, 2 / 3, 2 / 3)),
        (write_transfer, (5, 4, 1, 1, 4 / 5, 4 / 5, 4 / 5)),
        (write_hybrid, (10, 8, 7 / 8, 1, 4 / 5, 4 / 5, 7 / 10)),
    ],
)
def test_worked_cases(tmp_path, write, expected):
    figures = analysed("pop", write(tmp_path))
    assert [figures[name] for name in COLUMNS] == exactly(expected)
    assert figures["unavailable"] == {}


def test_the_three_hybrid_families(tmp_path):
    hybrid = analysed("pop", write_hybrid(tmp_path))["hybrid"]
    assert hybrid["multiplicative"] == exactly(
        {
            "parallel_efficiency": 1 / 2,
            "load_balance": 5 / 8,
            "communication_efficiency": 4 / 5,
            "mpi_parallel_efficiency": 7 / 10,
            "mpi_load_balance": 7 / 8,
            "mpi_communication_efficiency": 4 / 5,
            "openmp_parallel_efficiency": 5 / 7,
            "openmp_load_balance": 5 / 7,
            "openmp_communication_efficiency": 1,
            "openmp_region_efficiency": 6 / 7,
            "serial_region_efficiency": 5 / 6,
        }
    )
    assert hybrid["additive"] == exactly(
        {
            "parallel_efficiency": 1 / 2,
            "process_efficiency": 7 / 10,
            "load_balance": 9 / 10,
            "communication_efficiency": 4 / 5,
            "serialisation_efficiency": 1,
            "transfer_efficiency": 4 / 5,
            "thread_efficiency": 4 / 5,
            "serial_region_efficiency": 9 / 10,
            "openmp_region_efficiency": 9 / 10,
        }
    )
    assert hybrid["talp"] == exactly(
        {
            "parallel_efficiency": 1 / 2,
            "mpi_parallel_efficiency": 7 / 10,
            "openmp_parallel_efficiency": 13 / 20,
            "openmp_serialisation_efficiency": 13 / 18,
            "openmp_load_balance": 9 / 10,
            "openmp_scheduling_efficiency": 1,
        }
    )


def test_means_over_ranks_are_weighted_by_threads(tmp_path):
    each = [{"tables": team_rows((0, 4, (4, 4, 4)))}, {}]
    write_programs(tmp_path, [[collective(4, 4)], [collective(2, 4)]], 4, each=each)
    tree = analysed("pop", tmp_path)["hybrid"]["multiplicative"]
    assert tree["parallel_efficiency"] == tree["mpi_parallel_efficiency"] == exactly(14 / 16)


@pytest.mark.parametrize(
    ("regions", "words"),
    [([(0, 1, (3, 3))], "longer than"), ([(0, 2, (1, 1)), (1, 3, (1, 1))], "overlap")],
)
def test_impossible_thread_times_give_no_hybrid_figures(tmp_path, regions, words):
    figures = analysed("pop", write_programs(tmp_path, [[]], 4, tables=team_rows(*regions)))
    assert_unavailable(figures, ["hybrid"], words)


def test_load_balance_splits_by_node(tmp_path):
    programs = [[collective(end_s, 4)] for end_s in (1, 1, 2, 4)]
    write_programs(tmp_path, programs, 4, each=[{"node": node} for node in "aabb"])
    by_node = analysed("pop", tmp_path)["node_load_balance"]
    assert by_node == exactly({"between_nodes": 2 / 3, "within_nodes": 3 / 4})


def test_a_region_counts_only_each_ranks_own_instances(tmp_path):
    regions = [[("force", 0, 1), ("force", 5, 6)], [("force", 0, 2), ("force", 5, 7)]]
    programs = [[collective(4, 5)]] * 2
    write_programs(tmp_path, programs, 9, each=[{"regions": own} for own in regions])
    figures = analysed("pop", tmp_path, "force")
    assert [figures[name] for name in COLUMNS] == exactly((4, 4, 3 / 4, 1, 1, 1, 3 / 4))


def test_a_region_is_replayed_without_the_time_between_its_instances(tmp_path):
    programs = [
        [exchange(2, 3, peer), exchange(4, 6, peer), exchange(9, 10, peer)] for peer in (1, 0)
    ]
    write_programs(tmp_path, programs, 12, regions=[("step", 1, 3), ("step", 7, 10)])
    figures = analysed("pop", tmp_path, "step")
    assert (figures["runtime_s"], figures["ideal_runtime_s"]) == exactly((5, 3))


def test_declared_regions_stand_in_for_a_missing_trace(tmp_path):
    for rank, work_s in enumerate((2, 3)):
        regions = [("halo", work_s, 5, {"kind": "halo"}), ("pack", 4, 5, {"kind": "compute"})]
        attrs = {"mpi": {"unavailable": "it came too late; import pyxphi first"}}
        write_rank(tmp_path, rank, size=2, regions=regions, attrs=attrs)
    figures = analysed("pop", tmp_path)
    assert figures["source"] == "declared regions"
    assert (figures["load_balance"], figures["communication_efficiency"]) == exactly((7 / 8, 4 / 5))
    assert_unavailable(figures, FROM_REPLAY, "too late")
    assert figures["unavailable"]["ideal_runtime_s"]["remedy"] == "import pyxphi first"


def test_nothing_is_claimed_with_neither_trace_nor_declared_regions(tmp_path):
    for rank in range(2):
        write_rank(tmp_path, rank, size=2, regions=[("work", 0, 1)])
    assert_unavailable(analysed("pop", tmp_path), FROM_USEFUL_TIME + FROM_REPLAY, "halo or reduce")


def test_a_missing_rank_spoils_every_efficiency(tmp_path):
    log_path(write_imbalance(tmp_path), 2).unlink()
    assert_unavailable(analysed("pop", tmp_path), FROM_USEFUL_TIME + FROM_REPLAY, "missing")


def test_dropped_calls_spoil_every_efficiency(tmp_path):
    write_programs(tmp_path, [[collective(1, 2)]] * 2, 2, attrs={"mpi/calls": {"dropped_rows": 3}})
    assert_unavailable(analysed("pop", tmp_path), FROM_USEFUL_TIME + FROM_REPLAY, "did not fit")


def test_a_killed_run_has_figures_only_up_to_its_last_call(tmp_path):
    programs = [[startup(), collective(1, 2), send(3, 3, 1)], [startup(), collective(2, 2)]]
    write_programs(
        tmp_path, programs, 9, regions=[("early", 0, 2)], attrs={"/": {"complete": False}}
    )
    assert_unavailable(analysed("pop", tmp_path), FROM_USEFUL_TIME + FROM_REPLAY, "killed")
    early = analysed("pop", tmp_path, "early")
    assert (early["load_balance"], early["ideal_runtime_s"]) == exactly((3 / 4, 2))


def test_a_pause_keeps_its_mpi_time_but_cannot_be_replayed(tmp_path):
    tables = {MPI_PAUSES: [(ns(2), ns(4), 10, 0.5)]}
    programs = [[collective(1, 2)]] * 2
    regions = [("before", 0, 2), ("across", 2, 3)]
    write_programs(tmp_path, programs, 4, tables=tables, regions=regions)
    figures = analysed("pop", tmp_path)
    assert figures["parallel_efficiency"] == exactly(1 / 2)
    assert_unavailable(figures, FROM_REPLAY, "paused")
    assert analysed("pop", tmp_path, "before")["ideal_runtime_s"] == exactly(1)
    assert_unavailable(analysed("pop", tmp_path, "across"), FROM_USEFUL_TIME, "cuts through")


def test_long_calls_on_other_threads_spoil_every_efficiency(tmp_path):
    write_programs(tmp_path, [[send(2, 2, 1)], [receive(0, 2, 0, thread=1)]], 2)
    assert_unavailable(analysed("pop", tmp_path), FROM_USEFUL_TIME + FROM_REPLAY, "several threads")


@pytest.mark.parametrize(
    ("programs", "words"),
    [
        (
            [[send(1, 1, 1, thread=1), collective(2, 2)], [receive(1, 2, 0), collective(2, 2)]],
            "threads",
        ),
        ([[], [receive(1, 2, 0)]], "receives with no send"),
        ([[collective(1, 2)], []], "lack a rank"),
        ([[collective(1, 2)], [collective(1, 2, "MPI_Bcast")]], "different kinds"),
        ([[send(2, 2, 1)], [receive(0, 1, 0)]], "arrive before they leave"),
        ([[send(0, 0, 1), send(1, 1, 1)], [receive(0, 1, 0)]], "sends with no receive"),
        ([[send(1, 1, OUTSIDE_PEER)], []], "outside MPI_COMM_WORLD"),
        ([[call("MPI_Win_wait", 0, 1, (Action.UNKNOWN, {}))], []], "does not name"),
    ],
)
def test_doubtful_dependencies_spoil_the_replay_alone(tmp_path, programs, words):
    figures = analysed("pop", write_programs(tmp_path, programs, 4))
    assert_unavailable(figures, FROM_REPLAY, words)
    assert figures["load_balance"] > 0


def test_a_message_that_nobody_receives_is_fine_in_a_trace_that_saw_everything(tmp_path):
    programs = [[startup(), send(1, 2, 1)], [startup()]]
    assert analysed("pop", write_programs(tmp_path, programs, 2))["ideal_runtime_s"] == exactly(2)


def test_a_window_of_nothing_but_mpi_has_no_load_balance(tmp_path):
    figures = analysed("pop", write_programs(tmp_path, [[collective(0, 1)]] * 2, 1))
    assert figures["parallel_efficiency"] == 0
    assert_unavailable(figures, ["load_balance", "serialisation_efficiency"], "anything but MPI")


def write_launch(folder, early_regions=()):
    """Case A. Rank n begins at n, runs 0.5 before it loads MPI, and leaves MPI_Init at 5."""
    programs = [
        [call("MPI_Init", rank + 0.75, 5, (Action.STARTUP, {})), collective(6 + rank, 9)]
        for rank in range(4)
    ]
    each = [
        {"begin_s": rank, "attrs": {MPI_GROUP: {"import_began_ns": ns(rank + 0.5)}}}
        for rank in range(4)
    ]
    each[0]["regions"] = early_regions
    return write_programs(folder, programs, 9, each=each)


def test_ranks_that_are_launched_unevenly_count_as_launched_at_once(tmp_path):
    figures = analysed("pop", write_launch(tmp_path))
    assert figures["useful_s"] == exactly([1.5, 2.5, 3.5, 4.5])
    assert [figures[name] for name in COLUMNS] == exactly((4.5, 4.5, 2 / 3, 1, 1, 1, 2 / 3))


def test_a_region_before_mpi_starts_stays_in_the_window(tmp_path):
    write_launch(tmp_path, [("read", 0.1, 0.4)])
    figures = analysed("pop", tmp_path)
    assert figures["useful_s"] == exactly([1.5, 2.5, 3.5, 4.5])
    assert (figures["runtime_s"], figures["setup_s"]) == exactly((7.5, 3))
    assert [region.total_s for region in results_of(tmp_path).regions.values()] == [0.3]
