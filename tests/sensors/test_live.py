"""The live meter's judgement of readings."""

import pytest

from pyxphi.sensors.live import _mirror


def readings_at_100_w(last_ms, start_j=0):
    return [(at_ms * 10**6, start_j + at_ms / 10) for at_ms in (0, 10, 20, last_ms)]


@pytest.mark.parametrize("last_ms", [30, 230])
def test_dies_mirror_one_counter_even_if_the_sampler_stalls_between_them(last_ms):
    one, other = readings_at_100_w(30), readings_at_100_w(last_ms)
    assert _mirror(one, other)
    assert _mirror(other, one)


@pytest.mark.parametrize("last_ms", [30, 230])
def test_dies_with_the_same_power_and_counters_of_their_own_do_not(last_ms):
    assert not _mirror(readings_at_100_w(30), readings_at_100_w(last_ms, start_j=5))
