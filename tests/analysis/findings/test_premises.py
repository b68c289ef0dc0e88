"""Hand-made logs whose efficiencies point one way, and whose true cause lies elsewhere."""

import pytest

from pyxphi.cli.main import main
from pyxphi.log.tables.mpi import MPI_OPEN_CALLS, Action
from pyxphi.log.tables.resources import AFFINITY_NOTES, THREAD_NAME_NOTES, THREADS, TOTALS
from tests.support.mpi_logs import call, collective, exchange, receive, startup, write_programs
from tests.support.results import analysed
from tests.support.synthetic import ns, write_rank

SLOW_MESSAGES = [[exchange(4, 10, peer)] for peer in (1, 0)]


def got(cpu_s=10, queued_s=0, mask=0xFF, node_busy_s=20, stolen_s=0, thread_name="solver"):
    """What a rank of one thread got in 10 s, on a node of eight CPUs."""
    tables = {
        TOTALS: [(0,) * 7, (ns(10), ns(cpu_s), 0, 0, 10**6, ns(node_busy_s), ns(stolen_s))],
        THREADS: [
            (0, 0, 0, 0, 0, 0, 7, 7, 1, 0),
            (ns(10), ns(cpu_s), ns(queued_s), 0, 0, 0, 7, 7, 1, 0),
        ],
    }
    notes = {
        AFFINITY_NOTES: [{"key": 1, "mask": f"{mask:x}"}],
        THREAD_NAME_NOTES: [{"name": thread_name}],
    }
    return {"tables": tables, "notes": notes, "attrs": {"/": {"cpu_count": 8}}}


def printed_findings(folder, capsys):
    assert main(["report", str(folder), "--show", "findings"]) == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("starved", "cause"),
    [
        (
            got(5, 5, mask=0b100, node_busy_s=10),
            ": on node0, the threads of ranks 0, 1 need 2.0 CPUs, and are bound to 1 (CPU 2)",
        ),
        (got(5, 5, node_busy_s=80), ": other processes kept 7.0 CPUs of node0 busy"),
        (
            got(5, node_busy_s=10, stolen_s=10),
            ": the hypervisor gave node0's CPUs to other machines",
        ),
        (got(5, 5, node_busy_s=10), ""),
    ],
    ids=["one core", "busy node", "hypervisor", "quota"],
)
def test_ranks_that_lack_a_cpu_are_told_so_and_why(tmp_path, starved, cause):
    write_programs(tmp_path, SLOW_MESSAGES, 10, **starved)
    first = analysed("findings", tmp_path)[0]
    assert first["text"] == f"For 50 % of the time, ranks 0, 1 waited for a CPU{cause}"
    assert first["code"] == "cpu_starved"
    assert first["evidence"]["lack"] == {"ranks": [0, 1], "share": pytest.approx(0.5)}


def test_a_rank_that_is_slow_for_lack_of_a_cpu_has_no_imbalance(tmp_path):
    programs = [[collective(5, 10)], [collective(10, 10)]]
    write_programs(tmp_path, programs, 10, each=[got(node_busy_s=80), got(5, 5, node_busy_s=80)])
    assert analysed("pop", tmp_path)["load_balance"] == 0.75
    assert [each["code"] for each in analysed("findings", tmp_path)] == ["cpu_starved"]


@pytest.mark.parametrize(("nodes", "words"), [("aa", "within a node"), ("ab", "ideal network")])
def test_only_messages_between_nodes_are_put_down_to_the_network(tmp_path, nodes, words):
    write_programs(tmp_path, SLOW_MESSAGES, 10, each=[{"node": node} for node in nodes])
    (finding,) = analysed("findings", tmp_path)
    assert (finding["code"], finding["time_s"]) == ("transfer", 6)
    assert words in finding["text"]
    assert ("network" in finding["text"]) == (nodes == "ab")


def test_ranks_that_never_talk_through_mpi_have_no_efficiencies(tmp_path, capsys):
    write_programs(tmp_path, [[startup(0.1)]] * 2, 10, **got())
    assert analysed("pop", tmp_path)["parallel_efficiency"] is None
    assert analysed("findings", tmp_path) == []
    text = printed_findings(tmp_path, capsys)
    assert "Not analysed: how the ranks wait for each other" in text
    assert "No loss" not in text


def test_communication_beside_mpi_is_named(tmp_path):
    write_programs(tmp_path, [[collective(10, 10)]] * 2, 10, **got(thread_name="pt_gloo_runloop"))
    (remark,) = analysed("unchecked", tmp_path)
    assert remark.startswith("The ranks also talk through Gloo")


def test_time_in_mpis_files_is_input_and_output(tmp_path):
    writes = [call("MPI_File_write_at", 3, 10, (Action.FIXED, {})), collective(10, 10)]
    write_programs(tmp_path, [writes] * 2, 10)
    (finding,) = analysed("findings", tmp_path)
    assert (finding["code"], finding["time_s"]) == ("io", 7)


def test_one_ranks_files_and_anothers_excess_are_each_named(tmp_path):
    """Rank 1 works 3 s longer, and then waits 3 s for rank 0's dump."""
    programs = [[collective(4, 7), collective(10, 10)], [collective(7, 7), collective(7, 10)]]
    each = [{"regions": [("dump", 7, 10, {"kind": "io"})]}, {}]
    findings = analysed("findings", write_programs(tmp_path, programs, 10, each=each))
    assert [(it["code"], it["time_s"]) for it in findings] == [("io", 3), ("load_imbalance", 1.5)]
    assert findings[1]["text"].startswith("Load balance without the time in files 79 %: rank 1")


def test_a_rank_that_sleeps_is_not_said_to_be_well(tmp_path):
    write_rank(tmp_path, end_s=10, **got(cpu_s=3, node_busy_s=3))
    (remark,) = analysed("unchecked", tmp_path)
    assert "why rank 0 slept outside MPI for 70 % of the time" in remark


def test_a_killed_run_says_where_each_rank_stood(tmp_path):
    def stuck(function, since_s, region):
        attrs = {"/": {"complete": False}}
        tables = {MPI_OPEN_CALLS: [(ns(since_s), function, 0)]}
        return {"attrs": attrs, "tables": tables, "regions": [(region, 1, 10, {"flags": 2})]}

    programs = [[collective(0, 0), receive(0, 0, 0)]] * 3
    each = [stuck(0, 2, "sum"), stuck(1, 5, "halo"), stuck(0, 2, "sum")]
    first = analysed("findings", write_programs(tmp_path, programs, 10, each=each))[0]
    assert (first["code"], first["time_s"]) == ("hang", 7)
    assert first["text"].endswith(
        "rank 1 for 5 s in MPI_Recv (region halo); ranks 0, 2 for 8 s in MPI_Barrier (region sum)"
    )


def test_without_a_loss_the_costliest_region_is_named(tmp_path, capsys):
    write_rank(tmp_path, regions=[("setup", 0, 2), ("solve", 2, 10)], **got(node_busy_s=10))
    text = printed_findings(tmp_path, capsys)
    assert "No loss to waiting, files or a lack of CPU stands out." in text
    assert "The costliest region is solve, with 8.00 s of its own" in text


def test_a_log_without_resources_does_not_say_that_all_is_well(tmp_path, capsys):
    write_rank(tmp_path, regions=[("solve", 0, 10)])
    text = printed_findings(tmp_path, capsys)
    assert "Not analysed: lack of CPU" in text
    assert "No loss" not in text
