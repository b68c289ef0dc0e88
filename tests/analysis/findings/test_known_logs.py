import pytest

import pyxphi
from pyxphi.cli.main import main
from pyxphi.errors import InputError, UnavailableError
from pyxphi.log.tables.offload import DEVICE_WORK, TRACKS, Activity, Timing
from tests.support.mpi_logs import (
    collective,
    exchange,
    startup,
    team_rows,
    write_chain,
    write_hybrid,
    write_imbalance,
    write_programs,
)
from tests.support.results import analysed
from tests.support.synthetic import ns, write_rank


def texts(folder):
    return [finding["text"] for finding in analysed("findings", folder)]


def device_log(device, *work):
    """Each piece of work is `(activity, start_s, end_s)`, launched from the offload `push`."""
    rows = [
        {"start_ns": ns(start_s), "end_ns": ns(end_s), "launch_ns": 0, "path": 1}
        | {"activity": activity, "timing": Timing.DEVICE}
        for activity, start_s, end_s in work
    ]
    described = {"name": device, "identity": device, "api": "cuda", "on_host": False}
    return {
        "regions": [("push", 0, 2, {"offload": True})],
        "tables": {
            DEVICE_WORK: [tuple(row.get(name, 0) for name, _ in DEVICE_WORK.fields) for row in rows]
        },
        "notes": {TRACKS: [{"track": 0, "name": "stream 0", "device": described}]},
    }


def write_devices(folder):
    """Ranks 0 and 1 share device A: kernels over [1, 7], and copies from 0 to 8."""
    each = [
        device_log("A", (Activity.TO_DEVICE, 0, 2), (Activity.KERNEL, 1, 5)),
        device_log("A", (Activity.KERNEL, 3, 7), (Activity.FROM_DEVICE, 7, 8)),
        device_log("B", (Activity.KERNEL, 0, 3)),
    ]
    return write_programs(folder, [[collective(8, 10)]] * 3, 10, each=each)


def test_imbalance_names_the_rank_and_the_region(tmp_path):
    (finding,) = analysed("findings", write_imbalance(tmp_path))
    assert finding["text"] == "Load balance 62 %: rank 3 spends 1.6 times the mean in force"
    assert finding["loss"] == 3 / 8


def test_a_chain_is_serialisation(tmp_path):
    (text,) = texts(write_chain(tmp_path))
    assert text.startswith("Serialisation efficiency 25 %")
    assert text.endswith("longest for rank 2, most of all in pass")


def test_starting_mpi_is_not_blamed_on_the_messages(tmp_path):
    programs = [[startup(1), exchange(7, 10, peer)] for peer in (1, 0)]
    write_programs(tmp_path, programs, 10, regions=[("halo", 7, 10)])
    assert "within a node takes 3 s, most of all in halo" in texts(tmp_path)[0]


def test_at_most_five_with_the_largest_first(tmp_path):
    each = [device_log("A", (Activity.COPY, 0, 2), (Activity.KERNEL, 2, 6))]
    each.append(device_log("B", (Activity.KERNEL, 0, 1)))
    each[0]["tables"] |= team_rows((2, 6, (4, 1)))
    write_programs(tmp_path, [[collective(8, 10)], [collective(5, 10)]], 10, each=each)
    losses = [finding["loss"] for finding in analysed("findings", tmp_path)]
    assert len(losses) == 5
    assert losses == sorted(losses, reverse=True)
    assert losses[0] == pytest.approx(0.4)


def test_one_rank_loses_only_to_input_and_output(tmp_path):
    write_rank(tmp_path, regions=[("solve", 0, 3), ("dump", 3, 4, {"kind": "io"})])
    assert texts(tmp_path) == ["Input and output take 25 % of the time, most of all in dump"]


def test_the_device_tree_merges_ranks_that_share_a_device(tmp_path):
    tree = analysed("pop", write_devices(tmp_path))["devices"]
    assert [(each["kernel_s"], each["exposed_transfer_s"]) for each in tree.pop("devices")] == [
        (6, 2),
        (3, 0),
    ]
    assert tree == pytest.approx(
        {
            "parallel_efficiency": 4.5 / 10,
            "load_balance": 4.5 / 6,
            "communication_efficiency": 6 / 8,
            "orchestration_efficiency": 8 / 10,
            "offload_efficiency": 6 / 8,
        }
    )


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (write_imbalance, ["1. Load balance 62 %", "It runs longest on rank 3"]),
        (write_chain, ["stage 3", "Bytes sent point to point"]),
        (write_hybrid, ["OpenMP parallel efficiency", "Process efficiency", "as TALP counts"]),
        (write_devices, ["Device parallel efficiency", "exposed copies"]),
    ],
)
def test_the_terminal_report(tmp_path, capsys, write, words):
    folder = str(write(tmp_path))
    assert main(["report", folder]) == main(["report", folder, "--show", "findings,pop,mpi"]) == 0
    text = capsys.readouterr().out
    assert [each for each in words if each not in text] == []
    assert max(len(line) for line in text.splitlines() if folder not in line) <= 80


def test_the_frames(tmp_path):
    chain, hybrid = (
        pyxphi.load(write(tmp_path / write.__name__)) for write in (write_chain, write_hybrid)
    )
    assert chain.pop().loc[0, "serialisation_efficiency"] == 1 / 4
    assert chain.traffic()["bytes"].sum() == 24
    assert chain.waits()["waiting_s"].tolist() == [1, 2, 3]
    assert chain.critical_path()["path_s"].tolist() == [1, 1, 1, 1]
    assert chain.messages()["send_start_s"].tolist() == [1, 2, 3]
    assert hybrid.pop().loc[0, "hybrid_load_balance"] == 5 / 8
    assert hybrid.pop(hybrid="additive").loc[0, "hybrid_load_balance"] == 9 / 10
    with pytest.raises(InputError, match="additive"):
        hybrid.pop(hybrid="sum")


def test_frames_of_an_untraced_run_say_why(tmp_path):
    write_rank(tmp_path, regions=[("solve", 0, 1)])
    run = pyxphi.load(tmp_path)
    assert run.pop()["ideal_runtime_s"].isna().all()
    assert "not traced" in run.pop().attrs["unavailable"]["ideal_runtime_s"]["reason"]
    with pytest.raises(UnavailableError, match="not traced"):
        run.traffic()
