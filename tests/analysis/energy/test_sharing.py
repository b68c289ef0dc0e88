"""How ranks, threads, nodes and a device's kernels share a sensor's joules."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.attribution import (
    CARD,
    RAPL,
    assert_adds_up,
    assert_holds,
    drawing,
    energy_of,
    looped,
    on,
    sampled,
    seconds_in,
    steps_of,
)
from tests.support.phases import (
    IDLE_W,
    Loop,
    power_log,
    scripted,
    watch,
)
from tests.support.synthetic import write_rank
from tests.support.synthetic_devices import GPU, KERNEL, TO_DEVICE, write_rank_with_devices


def test_a_rank_that_waits_is_not_charged_for_one_that_works(tmp_path):
    power = sampled((0, 4, 100), (0, 2, 100), (2, 5, 10), (4, 5, 10))
    write_rank(tmp_path, 0, size=2, regions=[("work", 0, 4), ("wait", 4, 5)], **power)
    write_rank(tmp_path, 1, size=2, regions=[("work", 0, 2), ("wait", 2, 5)])
    energy = energy_of(tmp_path)
    assert_holds(on(energy)["work"], 6 * (100 + IDLE_W / 2), 0.005)
    assert_holds(on(energy)["wait"], 4 * (10 + IDLE_W / 2), 0.01)
    assert_adds_up(energy)


@pytest.mark.parametrize("as_threads", [False, True])
def test_regions_that_only_run_side_by_side_split_equally(tmp_path, as_threads):
    power = sampled((1, 3, 160), length_s=4)
    if as_threads:
        regions = [("left", 1, 3), ("right", 1, 3, {"thread": 1})]
        write_rank(tmp_path, regions=regions, end_s=4, **power)
    else:
        write_rank(tmp_path, 0, size=2, regions=[("left", 1, 3)], end_s=4, **power)
        write_rank(tmp_path, 1, size=2, regions=[("right", 1, 3)], end_s=4)
    energy = energy_of(tmp_path)
    for figure in on(energy).values():
        assert_holds(figure, 200, 0.005, "integrated")
        assert figure["split_equally"]
    assert not energy["balance"]["host"]["outside"]["split_equally"]
    assert_adds_up(energy)


def test_threads_share_the_base_and_keep_what_they_add(tmp_path):
    regions = [("main", 1, 5), ("helper", 3, 7, {"thread": 1})]
    write_rank(tmp_path, regions=regions, end_s=8, **sampled((1, 5, 100), (3, 7, 30), length_s=8))
    energy = energy_of(tmp_path)
    assert_holds(on(energy)["main"], 4 * 100 + 3 * IDLE_W, 0.005)
    assert_holds(on(energy)["helper"], 4 * 30 + 3 * IDLE_W, 0.005)
    assert_adds_up(energy)


def test_nodes_and_sensors_add_up(tmp_path):
    rng = np.random.default_rng(0)
    regions = steps_of(150, ("hot", 0.02), ("cold", 0.01))
    nodes = 3
    for rank in range(nodes):
        program = scripted(*drawing(regions, hot=100 + 10 * rank, cold=20))
        power = power_log([watch(replace(RAPL, delay_ms=rank / 10), program, rng)])
        write_rank(tmp_path, rank, size=nodes, node=f"node{rank}", regions=regions, **power)
    energy = energy_of(tmp_path)
    hot_w = sum(IDLE_W + 100 + 10 * rank for rank in range(nodes))
    assert_holds(on(energy)["hot"], hot_w * seconds_in(regions, "hot"), 0.005)
    assert_holds(energy["sensors"][-1]["regions"]["cold"], 60 * seconds_in(regions, "cold"), 0.03)
    assert_adds_up(energy)


def write_asynchronous_run(folder, **identity):
    """The host launches a copy and a kernel, and waits until well after both have ended."""
    steps = steps_of(300, ("step", 0.06))
    rng = np.random.default_rng(1)
    regions, work = [], []
    for _, start_s, end_s in steps:
        regions += [
            ("launch", start_s, start_s + 1e-4, {"offload": True}),
            ("wait", start_s + 1e-4, end_s),
        ]
        copied_s, done_s = start_s + np.cumsum(rng.uniform([0.004, 0.015], [0.012, 0.03]))
        work += [(TO_DEVICE, start_s, start_s, copied_s), (KERNEL, start_s, copied_s, done_s)]
    drawn = [(start_s, end_s, 200 if what == KERNEL else 50) for what, _, start_s, end_s in work]
    power = sampled(*drawn, sensor=CARD, length_s=steps[-1][2], scope="accelerator", **identity)
    write_rank_with_devices(folder, regions=regions, work=work, **power)
    busy_j = sum((end_s - start_s) * (IDLE_W + extra_w) for start_s, end_s, extra_w in drawn)
    return busy_j, IDLE_W * (steps[-1][2] - sum(end_s - start_s for start_s, end_s, _ in drawn))


def test_a_device_sensor_follows_the_kernels_not_the_launches(tmp_path):
    busy_j, resting_j = write_asynchronous_run(tmp_path, device=GPU["identity"])
    energy = energy_of(tmp_path)
    assert energy["sensors"][0]["response"]["follows"] == "device"
    assert_holds(on(energy, "accelerator")["launch"], busy_j, 0.01)
    assert_holds(on(energy, "accelerator")["wait"], resting_j, 0.05)
    assert_adds_up(energy, "accelerator")
    inside_wait = energy_of(tmp_path, "wait")
    assert inside_wait["accelerator_j"] == pytest.approx(busy_j + resting_j, rel=0.01)


def test_the_kernels_of_another_device_are_not_followed(tmp_path):
    write_asynchronous_run(tmp_path, device="GPU-other")
    assert energy_of(tmp_path)["sensors"][0]["response"]["follows"] == "host"


def test_rounding_in_the_shares_of_seven_ranks_does_not_look_like_running_side_by_side(tmp_path):
    truth_j = looped(tmp_path, Loop((28.4, 6.5, 3), (72, 199, 68), seconds=10, ranks=7), RAPL)
    for name, figure in on(energy_of(tmp_path)).items():
        assert not figure["split_equally"]
        assert_holds(figure, truth_j[name], 0.03)


def test_a_thread_that_sleeps_in_a_region_does_not_unsettle_the_others(tmp_path):
    regions = [(f"p{n}", 0.001 + 0.5001 * n, 0.501 + 0.5001 * n) for n in range(6)]
    regions += [("bg", 0.2001 * n, 0.2 + 0.2001 * n, {"thread": 1}) for n in range(5)]
    write_rank(tmp_path, regions=regions, **sampled((-5, 10, 100 - IDLE_W), length_s=3.002))
    figures = on(energy_of(tmp_path))
    for name in ("p2", "p3", "p4", "p5"):
        assert_holds(figures[name], 50, 0.005, "integrated")


def test_the_result_does_not_depend_on_the_order_of_nodes(tmp_path):
    regions, figures = steps_of(150, ("hot", 0.02), ("cold", 0.01)), []
    for folder, extras_w in ((tmp_path / "a", (100, 30)), (tmp_path / "b", (30, 100))):
        for rank, extra_w in enumerate(extras_w):
            power = sampled(*drawing(regions, hot=extra_w), sensor=CARD)
            write_rank(folder, rank, size=2, node=f"node{extra_w}", regions=regions, **power)
        figures.append(on(energy_of(folder)))
    assert figures[0] == figures[1]
