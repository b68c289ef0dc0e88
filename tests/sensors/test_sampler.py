import contextlib
import errno
import os
import re
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import pyxphi
from pyxphi.sensors._sampler import Sampler, file_source, python_function_source
from tests.support.needs import need
from tests.support.power import wait_until
from tests.support.sysfs_tree import write


@pytest.fixture
def sampler():
    started = Sampler(1_000_000)
    yield started
    started.stop()


def wait_for(source, status, values=None):
    def has_come():
        latest = source.latest()
        return latest and latest[1] == status and values in (None, latest[2])

    wait_until(has_come)


def wait_for_more_readings(source, count=5):
    times = set()
    wait_until(lambda: source.latest(good_only=True))
    wait_until(lambda: times.add(source.latest(good_only=True)[0]) or len(times) >= count)


def test_a_failed_read_has_a_status_and_no_value(sampler, tmp_path):
    path = tmp_path / "energy"
    sampler.add(source := file_source(path), None)
    wait_for(source, errno.ENOENT, [-1])
    write(path, 42)
    wait_for(source, 0, [42])
    write(path, "4 2")
    wait_for(source, errno.EBADMSG, [-1])
    path.write_text("")
    wait_for(source, errno.ENODATA, [-1])
    assert source.latest(good_only=True)[2] == [42]


def test_a_file_that_is_moved_away_or_replaced_is_followed(sampler, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(write(tmp_path / "first", 1))
    sampler.add(source := file_source(link), None)
    wait_for(source, 0, [1])
    (tmp_path / "first").rename(tmp_path / "away")
    wait_for(source, errno.ENOENT)
    write(tmp_path / "first", 2)
    wait_for(source, 0, [2])
    write(link, 3)
    wait_for(source, 0, [3])


def test_a_file_of_the_real_sysfs_stays_open_until_the_stop():
    path = Path("/sys/devices/system/cpu/kernel_max")
    need(path.exists(), "/sys is not mounted")

    def is_open():
        return any(link.resolve() == path for link in Path("/proc/self/fd").iterdir())

    sampler = Sampler(1_000_000)
    sampler.add(source := file_source(path), None)
    wait_for_more_readings(source)
    assert source.latest()[1:] == (0, [int(path.read_text())])
    assert is_open()
    sampler.stop()
    assert not is_open()


def test_sensors_that_hang_hold_up_no_other(sampler, tmp_path):
    pipes = [tmp_path / f"hangs-{number}" for number in range(3)]
    for pipe in pipes:
        os.mkfifo(pipe)
    hung = [file_source(pipe) for pipe in pipes]
    quick = file_source(write(tmp_path / "quick", 7))
    for source in (*hung, quick):
        sampler.add(source, None)
    wait_for_more_readings(quick)
    assert [source.latest() for source in hung] == [None] * 3
    sampler.stop()
    for pipe in pipes:  # lets the threads that were left behind end
        os.close(os.open(pipe, os.O_RDWR))


def test_a_cray_reading_is_repeated_until_the_freshness_stands_still(sampler, tmp_path):
    energy, freshness = tmp_path / "energy", write(tmp_path / "freshness", 1)
    os.mkfifo(energy)
    sampler.add(source := file_source(energy, 1, 2, freshness), None)
    with energy.open("w") as first_read:
        write(freshness, 2)
        write(energy, "27730 J 1571230862955436 us")
        first_read.write("27725 J 1571230862855436 us\n")
    wait_for(source, 0, [27730, 1571230862955436, 2])


@pytest.mark.parametrize("value", [None, float("nan"), -1.0])
def test_a_python_function_without_a_usable_number_has_failed(sampler, value):
    sampler.add(source := python_function_source(lambda: value), None)
    wait_for(source, errno.ENODATA)


def test_a_read_that_keeps_the_cpu_busy_is_followed_by_a_rest(sampler):
    spans_s = []

    def spin():
        start_s, start_cpu_s = time.monotonic(), time.thread_time()
        while time.thread_time() < start_cpu_s + 0.003:
            pass
        spans_s.append((start_s, time.monotonic()))
        return 1

    sampler.add(python_function_source(spin), None)
    wait_until(lambda: len(spans_s) >= 4)
    assert all(later[0] - earlier[1] >= 0.04 for earlier, later in pairwise(spans_s[:4]))


def test_a_stopped_sampler_leaves_no_thread_and_no_file(tmp_path):
    def held():
        return {*os.listdir("/proc/self/task"), *os.listdir("/proc/self/fd")}

    before = held()
    sampler = Sampler(1_000_000)
    sampler.add(source := file_source(write(tmp_path / "energy", 1)), None)
    wait_for_more_readings(source)
    assert not held() <= before
    sampler.stop()
    wait_until(lambda: held() <= before)


@pytest.mark.parametrize(
    ("period_ms", "has_meter", "expected_ms"), [(None, False, 25), (None, True, 10), (5, False, 5)]
)
def test_the_model_alone_is_read_less_often(tmp_path, period_ms, has_meter, expected_ms):
    def timer_periods_ms():
        texts = []
        for path in Path("/proc/self/fdinfo").iterdir():
            with contextlib.suppress(OSError):  # closed meanwhile
                texts.append(path.read_text())
        found = re.findall(r"it_interval: \(0, (\d+)\)", "".join(texts))
        return Counter(int(period_ns) / 1e6 for period_ns in found if int(period_ns))

    of_other_libraries = timer_periods_ms()
    if has_meter:
        pyxphi.add_sensor("disk", write(tmp_path / "watts", 5), covers="extra")
    with pyxphi.record(tmp_path / "run", power="model", power_period_ms=period_ms):
        own = timer_periods_ms() - of_other_libraries
    assert list(own.elements()) == [pytest.approx(expected_ms, rel=0.02)]
