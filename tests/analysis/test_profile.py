import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.analysis.spans import union
from pyxphi.analysis.window import Window
from pyxphi.log.contents import BATCH_ROWS, ROOT_PATH, PathRow
from pyxphi.log.tables.clock import CLOCK_OFFSETS
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS
from tests.support.results import window_of
from tests.support.synthetic import ns, write_rank


@pytest.fixture
def run(tmp_path):
    first = [("main", 0, 10), ("solve", 1, 5), ("solve", 2, 3), ("swap", 6, 8, {"kind": "halo"})]
    write_rank(tmp_path, 0, size=2, regions=first)
    write_rank(tmp_path, 1, size=2, regions=[("main", 0, 12), ("solve", 4, 7)])
    return pyxphi.load(tmp_path)


def test_flat_profile_counts_recursion_once(run):
    columns = ["calls", "recursive_calls", "total_s", "self_s", "rank_min_s", "rank_max_s"]
    assert run.profile()[columns].T.to_dict("list") == {
        "main": [2, 0, 22, 13, 10, 12],
        "solve": [3, 1, 7, 7, 3, 4],
        "swap": [1, 0, 2, 2, 0, 2],
    }


def test_butterfly(run):
    assert run.butterfly().fillna("").to_numpy().tolist() == [
        ["", "main", 2, 0, 22, 13],
        ["main", "solve", 2, 0, 7, 6],
        ["main", "swap", 1, 0, 2, 2],
        ["solve", "solve", 0, 1, 0, 1],
    ]


def test_a_region_restricts_to_when_any_rank_is_inside(run):
    summary = run.summary("solve")
    assert summary["window_s"] == 6
    totals = {name: region["total_s"] for name, region in summary["regions"].items()}
    assert totals == {"main": 12, "solve": 7, "swap": 1}
    assert run.events("swap").region.tolist() == ["main", "swap", "main", "solve"]
    with pytest.raises(pyxphi.InputError, match="no region 'sovle'; it has 'solve'"):
        run.profile("sovle")


def test_drift_between_the_exchanges_is_corrected(tmp_path):
    """Rank 1's clock is 100 s ahead and gains 1 ms in every 10 s."""
    offsets = {0: [(0, 0, 0), (ns(10), 0, 0)], 1: [(ns(100), -ns(100), 400)]}
    offsets[1].append((ns(110.001), -ns(100.001), 700))
    for rank, begin_s, span in ((0, 0, (5, 8)), (1, 100, (105.0005, 108.0008))):
        write_rank(
            tmp_path,
            rank,
            size=2,
            begin_s=begin_s,
            regions=[("same time", *span)],
            tables={CLOCK_OFFSETS: offsets[rank]},
            attrs={"clock": {"domain": str(rank)}},
        )
    run = pyxphi.load(tmp_path)
    stamps = run.events()[["start_ns", "end_ns"]].to_numpy()
    assert np.abs(stamps - [ns(5), ns(8)]).max() <= 1
    assert run.summary()["alignment"] == {"method": "exchange", "error_s": 700e-9}


SPANS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)).map(sorted), min_size=1)


@given(SPANS, SPANS)
def test_a_window_measures_the_union_of_its_intervals(intervals, queries):
    covered = {moment for start, end in intervals for moment in range(start, end)}
    window = Window(*union(*np.array(intervals).T))
    assert window.length_ns == len(covered)
    expected = [len(covered.intersection(range(*query))) for query in queries]
    assert window.overlap_ns(*np.array(queries).T).tolist() == expected


def test_a_region_on_several_threads_is_found_in_any_order_of_rows(tmp_path):
    """A killed run's open regions come last, and threads' rows may overtake each other."""
    rng = np.random.default_rng(0)
    events = np.zeros(BATCH_ROWS + 500, EVENTS.fields)
    events["start_ns"] = np.arange(len(events)) * 10 + rng.integers(0, 60, len(events))
    events["end_ns"] = events["start_ns"] + rng.integers(0, 15, len(events))
    events["path"], events["thread"] = rng.integers(1, 3, len(events)), np.arange(len(events)) % 8
    events[-1] = (100, 5000, 1, 9, EVENT_OPEN)
    paths = [ROOT_PATH, *(PathRow(0, name, "compute", False) for name in ("wanted", "other"))]
    write_rank(tmp_path, events=events, paths=paths)
    covered = np.zeros(events["end_ns"].max(), bool)
    for start_ns, end_ns, *_ in events[events["path"] == 1].tolist():
        covered[start_ns:end_ns] = True
    assert window_of(open_run(tmp_path), "wanted").length_ns == covered.sum()
