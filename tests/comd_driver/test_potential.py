import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comd_driver import copper
from comd_driver.potential import tabulate
from tests.support.all_pairs import interpolate


def test_copper_has_its_check_values():
    r = np.array([2, 2.5, 3.5, 4.8])
    phi = [0.9172381932625, -0.1288412004051, -0.1059307913149, -5.609606577241e-4]
    rho = [3.991958517536, 1.709812359965, 0.3136527919760, 1.591057903038e-3]
    assert copper.pair_energy(r) == pytest.approx(phi, rel=1e-11)
    assert copper.density(r) == pytest.approx(rho, rel=1e-11)
    assert copper.embedding_energy(np.array([0.0, 10, 21, 40])) == pytest.approx(
        [0, -1.766191282404, -2.189960043134, -2.137877947652], abs=1e-11
    )


@given(st.lists(st.floats(-10, 10), min_size=3, max_size=9), st.floats(0, 12))
def test_rows_give_the_interpolation_that_comd_defines(values, steps):
    rows = tabulate(0.25, np.array(values)).rows
    row, u = divmod(min(steps, len(values)), 1)
    t, c, d, e = rows[int(row)]
    expected = interpolate(np.array(values), 0.25, np.array(steps / 4))
    assert (t + u * (d + u * c), (d + u * e) * 4) == pytest.approx(expected, abs=1e-12)


def test_a_table_sent_to_another_rank_is_still_aligned():
    table = copper.built_in_copper().pair
    received = pickle.loads(pickle.dumps(table))
    np.testing.assert_array_equal(received.rows, table.rows)
    assert received.rows.ctypes.data % 64 == 0
