import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyxphi.analysis.figure import Unavailable, Value, first_known, ratio, total
from pyxphi.analysis.notes import Code
from pyxphi.report import sentences

WHY, OTHER = Unavailable("why", "remedy"), Unavailable("other")
VALUES = st.builds(Value, st.floats(0.1, 1e6), st.integers(0, 7))
OPERATIONS = st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv])


@given(OPERATIONS, VALUES, VALUES)
def test_arithmetic_keeps_every_flag_and_the_first_reason(operation, left, right):
    value = operation(left.value, right.value)
    assert operation(left, right) == Value(value, left.quality | right.quality)
    assert operation(left, right.value) == Value(value, left.quality)
    assert operation(left, WHY) is operation(WHY, right) is operation(WHY, OTHER) is WHY


def test_zero_is_known_but_cannot_divide():
    assert first_known(WHY, Value(0)) == Value(0)
    assert first_known(WHY, OTHER) is WHY
    assert not Value(1) / 0
    assert (ratio(1, 0, WHY), ratio(OTHER, 0, WHY)) == (WHY, OTHER)
    assert (total([], WHY), total([Value(1), Value(2)], WHY)) == (WHY, Value(3))


@pytest.mark.parametrize("code", Code)
def test_every_code_has_words(code):
    assert sentences._WORDS[code]
