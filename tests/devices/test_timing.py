from hypothesis import given
from hypothesis import strategies as st

from pyxphi.devices.timing import ClockOffset

LAUNCHES = st.lists(st.tuples(st.integers(1, 10**10), st.integers(0, 10**7)), min_size=1)


@given(LAUNCHES, st.integers(-(10**18), 10**18), st.integers(-400, 400))
def test_a_mapped_stamp_lies_between_its_launch_and_its_true_time(launches, offset_ns, drift_ppm):
    clock, host_ns = ClockOffset(), 0
    for pause_ns, latency_ns in launches:
        issued_ns = host_ns + pause_ns
        host_ns = issued_ns + latency_ns
        stamp_ns = host_ns + host_ns * drift_ppm // 10**6 - offset_ns
        mapped_ns = stamp_ns + clock.given(issued_ns, stamp_ns)
        assert issued_ns <= mapped_ns <= host_ns + latency_ns // 1000 + 2


def test_a_quick_launch_places_the_slow_ones_after_it():
    clock = ClockOffset()
    clock.given(issued_host_ns=1_000_000, stamped_device_ns=2_000)
    assert clock.given(issued_host_ns=2_000_000, stamped_device_ns=1_500_000) == 998_000 - 500
