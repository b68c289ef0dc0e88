import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyxphi.analysis._sums import add_overlaps
from pyxphi.analysis.spans import Spans, merged, union

INTERVALS = st.lists(st.tuples(st.integers(-5, 60), st.integers(0, 6)), max_size=12)


def bounds(intervals):
    starts, lengths = np.array(intervals, np.int64).reshape(-1, 2).T
    return starts, starts + lengths


def points(starts, ends):
    return {point for start, end in zip(starts, ends, strict=True) for point in range(start, end)}


@given(INTERVALS, INTERVALS)
def test_intersection_is_that_of_the_points(first, second):
    both = Spans.covering(*bounds(first)) & Spans.covering(*bounds(second))
    expected = points(*bounds(first)) & points(*bounds(second))
    assert points(both.starts_ns, both.ends_ns) == expected
    assert both.length_ns == len(expected)


@given(INTERVALS, INTERVALS)
def test_overlaps_agree_with_counting_points(members, queries):
    spans, (starts, ends) = Spans.covering(*bounds(members)), bounds(queries)
    inside = points(*bounds(members))
    expected = [len(inside & set(range(*query))) for query in zip(starts, ends, strict=True)]
    assert spans.overlap_ns(starts, ends).tolist() == expected
    totals = np.zeros(len(starts), np.int64)
    paths, threads = np.arange(len(starts), dtype=np.uint32), np.zeros(len(starts), np.uint16)
    add_overlaps(spans, starts, ends, paths, threads, totals)
    assert totals.tolist() == expected


@given(st.lists(INTERVALS, max_size=6))
def test_merging_keeps_every_moment_of_every_part(parts):
    whole = merged(Spans(*union(*bounds(part))) for part in parts)
    intervals = [(start, start + length) for part in parts for start, length in part]
    moments = np.arange(-6, 68)
    expected = [any(start <= moment <= end for start, end in intervals) for moment in moments]
    assert whole.contains(moments).tolist() == expected
    assert whole.length_ns == len(points(*np.reshape(intervals, (-1, 2)).astype(int).T))
