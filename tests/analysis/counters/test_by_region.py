import numpy as np
import pytest

import pyxphi
from pyxphi.analysis.counters.process import process_count
from pyxphi.analysis.figure import Quality, Value
from pyxphi.analysis.logs import open_run
from pyxphi.analysis.window import Window
from tests.support.counts import synthetic_counts
from tests.support.results import results_of, window_of
from tests.support.synthetic import ns, write_rank

OFFLOAD = {"offload": True}


def write(folder, regions, rank=0, size=1, **counts):
    write_rank(folder, rank, size=size, regions=regions, **synthetic_counts(regions, **counts))


def fields(folder, region=None):
    regions = pyxphi.load(folder).summary(region)["regions"].items()
    return {name: {key: it[key] for key in it if "counters" in key} for name, it in regions}


def test_ranks_add_up_and_recursion_counts_once(tmp_path):
    regions = [("solve", 0, 4), ("solve", 1, 2)]
    host = [("solve", 0, 4, {"cycles": 400}), ("solve", 1, 2, {"cycles": 100})]
    for rank in range(2):
        write(tmp_path, regions, rank, 2, host=host, unavailable=["PAPI_FP_OPS"])
    assert fields(tmp_path)["solve"] == {
        "counters": {"cycles": 800, "PAPI_FP_OPS": None},
        "estimated_counters": [],
    }


def test_a_count_of_zero_is_not_unknown(tmp_path):
    write(tmp_path, [("a", 0, 1)], host=[("a", 0, 1, {"major-faults": 0})])
    assert fields(tmp_path)["a"]["counters"] == {"major-faults": 0}


def test_one_rank_without_an_event_makes_the_sum_unknown(tmp_path):
    write(tmp_path, [("a", 0, 1)], 0, 2, host=[("a", 0, 1, {"cycles": 5})])
    write(tmp_path, [("a", 0, 1)], 1, 2, unavailable=["cycles"])
    assert fields(tmp_path)["a"]["counters"] == {"cycles": None}


def test_multiplexed_sums_are_scaled_even_if_some_instances_never_ran(tmp_path):
    regions = [("a", 0, 1), ("a", 1, 2), ("b", 2, 3)]
    host = [
        ("a", 0, 1, {"cycles": (50, 0.5)}),
        ("a", 1, 2, {"cycles": (0, 0)}),
        ("b", 2, 3, {"cycles": (0, 0)}),
    ]
    write(tmp_path, regions, host=host)
    result = fields(tmp_path)
    assert result["a"] == {"counters": {"cycles": 200}, "estimated_counters": ["cycles"]}
    assert result["b"]["counters"] == {"cycles": None}


def test_a_window_cuts_a_parent_in_proportion_and_says_so(tmp_path):
    regions = [("loop", 0, 4), ("force", 1, 2)]
    write(tmp_path, regions, host=[("loop", 0, 4, {"cs": 400}), ("force", 1, 2, {"cs": 70})])
    result = fields(tmp_path, "force")
    assert result["force"] == {"counters": {"cs": 70}, "estimated_counters": []}
    assert result["loop"] == {"counters": {"cs": 100}, "estimated_counters": ["cs"]}


def test_instances_without_rows_are_made_up_for_and_marked(tmp_path):
    write(tmp_path, [("a", 0, 1), ("a", 1, 4)], host=[("a", 0, 1, {"cs": 10})])
    assert fields(tmp_path)["a"] == {"counters": {"cs": 40}, "estimated_counters": ["cs"]}


def test_device_counts_reach_parents_and_never_come_from_the_host(tmp_path):
    regions = [("loop", 0, 4), ("eam", 0, 1, OFFLOAD), ("other", 5, 8), ("lj", 5, 6, OFFLOAD)]
    host = [("eam", 0, 1, {"CPU_CLK_UNHALTED": 7}), ("lj", 5, 6, {"CPU_CLK_UNHALTED": 7})]
    device = [("eam", 0, 1, {"CPU_CLK_UNHALTED": 900})]
    write(tmp_path, regions, host=host, device=device, cpu="knc")
    cycles = {
        name: f["device_counters"]["CPU_CLK_UNHALTED"] for name, f in fields(tmp_path).items()
    }
    assert cycles == {"loop": 900, "eam": 900, "other": None, "lj": None}

    def total(side, region):
        results = results_of(tmp_path, region)
        (rank,), (counts,) = results.run.ranks, results.counts_by_rank
        return counts.paths[side].role_total("cycles", rank.log.paths.offload & rank.times.ran)

    assert total("host", None) == Value(14)
    assert not total("device", None)
    assert total("device", "loop") == Value(900)


def test_a_role_weighs_its_events_and_takes_one_of_two_names(tmp_path):
    widths = ["SCALAR_DOUBLE", "SCALAR_SINGLE", "128B_PACKED_DOUBLE", "128B_PACKED_SINGLE"]
    widths += ["256B_PACKED_DOUBLE", "256B_PACKED_SINGLE"]
    counts = {f"FP_ARITH_INST_RETIRED:{width}": 10 for width in widths}
    counts |= {"PAPI_TOT_CYC": 99, "cycles": 99}
    write(tmp_path, [("a", 0, 1)], host=[("a", 0, 1, counts)], cpu="bdw")
    roles = results_of(tmp_path).counters.counts["host"]["a"].roles
    assert (roles["flops"], roles["vector_instructions"]) == (Value(200), Value(60))
    assert roles["cycles"] == Value(99)


def test_process_samples_tell_work_from_spinning(tmp_path):
    """Work retires 1e9 instructions a second and waiting 3e9, in phases of about a sample."""
    edges_s = np.cumsum(np.r_[0, np.random.default_rng(1).uniform(0.004, 0.02, 400)])
    totals = np.cumsum(np.r_[0, np.diff(edges_s) * np.tile([1e9, 3e9], 200)])
    times_s = np.r_[np.arange(0, edges_s[-1], 0.01), edges_s[-1]]
    process = [(t, {"instructions": np.interp(t, edges_s, totals)}) for t in times_s]
    write(tmp_path, [("a", 0, edges_s[-1])], process=process)
    logs = open_run(tmp_path)
    edges_ns = np.array([ns(edge) for edge in edges_s])
    work = Window(edges_ns[:-1:2], edges_ns[1::2])
    count = process_count(logs.ranks[0], "instructions", work)
    assert count.value == pytest.approx(work.length_ns, rel=1e-3)
    assert count.quality == Quality.ESTIMATED
    whole = process_count(logs.ranks[0], "instructions", window_of(logs))
    assert whole == Value(pytest.approx(totals[-1]))
    assert not process_count(logs.ranks[0], "cycles", work)
