import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyxphi.analysis import coverage
from pyxphi.analysis.scratch import SpanBuilder
from pyxphi.analysis.spans import Spans

INTERVALS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 12)), max_size=8)


@pytest.fixture(autouse=True, scope="module")
def small_slabs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coverage, "_INTERVALS_PER_MARK", 2)
        patch.setattr(coverage, "_MARKS_PER_SLAB", 2)
        yield


def spans_of(intervals):
    return Spans.covering([start for start, _ in intervals], [sum(each) for each in intervals])


def moments_of(intervals):
    return {moment for start, length in intervals for moment in range(start, start + length)}


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from("abc"), INTERVALS), max_size=6), INTERVALS)
def test_coverage_counts_each_moment_once_however_it_is_cut(sets, within):
    covered = coverage.Coverage(sum(len(intervals) for _, intervals in sets))
    for key, intervals in sets:
        covered.add(key, spans_of(intervals))
    moments = moments_of([each for key, intervals in sets if key != "c" for each in intervals])
    assert covered.length_ns("ab", spans_of(within)) == len(moments & moments_of(within))


def test_pieces_that_overlap_are_joined_without_counting_twice():
    builder = SpanBuilder(4)
    for intervals in ([(0, 2), (4, 3)], [], [(5, 1), (6, 4)]):
        builder.add(spans_of(intervals))
    assert builder.spans().overlap_ns(0, [3, 8, 20]).tolist() == [2, 6, 8]
