"""The GPUs' knobs, set by a real agent. NVML must not be loaded into the tests' own process."""

import contextlib

import pytest

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.knobs import Setting
from pyxphi.experiment.execution.agent_pool import agents_on
from pyxphi.experiment.execution.placement import HostPlacement
from pyxphi.experiment.execution.task import Task
from tests.support.simulated_gpus import ORIGINAL, uuid_of
from tests.support.sysfs_tree import amd_gpu

CAP, CLOCK = Setting("gpu_power_cap_w", 200), Setting("gpu_clock_mhz", 900)
AMD_FILES = {"power1_cap": 500 * 10**6, "power1_cap_min": 50 * 10**6, "power1_cap_max": 560 * 10**6}


@pytest.fixture
def agent(gpus, tmp_path):
    """Starts an agent with the plan's variables, and checks that it leaves all as it was."""

    @contextlib.contextmanager
    def agent(**variables):
        before, task = gpus.settings(), Task("local", variables=variables)
        with agents_on(HostPlacement(task), task) as agents:
            yield agents
        assert gpus.settings() == before
        assert not list(tmp_path.glob("state/*/*/*.json"))

    return agent


def refusal(call, *arguments):
    with pytest.raises(UnavailableError) as raised:
        call(*arguments)
    return str(raised.value)


def test_each_of_the_jobs_gpus_is_set_in_the_way_that_it_offers(agent, gpus):
    gpus.set(0, is_idle=1)
    gpus.set(1, application_mhz=0, throttled_mhz=600)
    with agent() as agents:
        assert list(agents.hold(CAP).devices.values()) == [[uuid_of(0), uuid_of(1)]]
        assert agents.hold(CLOCK).method == "application-clocks and locked-clocks"
        assert gpus.settings() == {
            "limit_mw": [200_000, 200_000, 350_000],
            "application_mhz": [900, 0, 1305],
            "locked_mhz": [0, 900, 0],
        }
        agents.ask("release")


def test_two_sweeps_set_the_gpus_that_their_plans_name(agent, gpus):
    with agent() as first, agent(CUDA_VISIBLE_DEVICES=uuid_of(2)) as second:
        second.hold(CAP._replace(value=120))
        assert gpus.each("limit_mw") == [350_000, 350_000, 120_000]
        second.ask("release")
        first.hold(CAP)
        first.ask("release")


def test_a_value_that_a_gpu_lacks_is_refused_with_its_range(agent, gpus):
    gpus.set(0, application_mhz=0, locked_mhz=1200)
    with agent() as agents:
        assert "99 W; choose 100 to 400 W" in refusal(agents.hold, CAP._replace(value=99))
        steps = "1000 MHz; choose one of its 81 steps from 210 to 1410 MHz, such as 990 or 1005"
        assert steps in refusal(agents.hold, CLOCK._replace(value=1000))


@pytest.mark.parametrize("application_mhz", [1305, 0])
def test_a_refusal_on_the_last_gpu_undoes_every_knob_on_the_others(agent, gpus, application_mhz):
    gpus.set(1, limit_mw=200_000, application_mhz=application_mhz, is_denied=1)
    with agent() as agents:
        agents.hold(CAP)
        assert "no permission; NVML lets only root do this" in refusal(agents.hold, CLOCK)
        assert gpus.each("limit_mw")[0] == 200_000


def test_a_setting_that_is_overridden_did_not_hold(agent, gpus):
    by_slurm = Setting("gpu_clock_mhz", 1305, slurm_request=1305)  # while a process computes
    with agent() as agents:
        for setting, change, message in [
            (CAP, {"limit_mw": 300_000}, "is limited to 300 W, not 200 W"),
            (CAP, {"outside_limit_mw": 150_000}, "is limited to 150 W, not 200 W"),
            (CLOCK, {"application_mhz": 1410}, "reads back 1410 MHz instead of 900 MHz"),
            (CLOCK, {"locked_mhz": 600}, "runs at 600 MHz instead of 900 MHz"),
            (by_slurm, {"application_mhz": 1410}, "reads back 1410 MHz instead of 1305 MHz"),
        ]:
            agents.hold(setting)
            gpus.set(1, **change)
            assert f"did not hold: {uuid_of(1)} {message}" in refusal(agents.ask, "release")
            gpus.set(1, outside_limit_mw=0, **ORIGINAL)


def test_a_part_of_a_gpu_is_refused(agent):
    with agent(CUDA_VISIBLE_DEVICES=f"MIG-{uuid_of(0)}/1/0") as agents:
        assert "split by MIG" in refusal(agents.hold, CAP)


def test_only_the_jobs_amd_gpu_is_capped(agent, tmp_path):
    def caps_w():
        return [int((chip / "power1_cap").read_text()) / 1e6 for chip in chips]

    chips = [amd_gpu(tmp_path / "sys", number, 90, **AMD_FILES) for number in (1, 0)]
    with agent(HIP_VISIBLE_DEVICES="1", CUDA_VISIBLE_DEVICES="") as agents:
        assert "600 W; choose 50 to 560 W" in refusal(agents.hold, CAP._replace(value=600))
        assert (agents.hold(CAP).method, caps_w()) == ("amdgpu", [500, 200])
    assert caps_w() == [500, 500]


def test_one_die_of_an_amd_board_is_refused(agent, tmp_path):
    amd_gpu(tmp_path / "sys", 1, 90, "0x7408", **AMD_FILES)
    amd_gpu(tmp_path / "sys", 0, None, "0x7408")
    with agent(HIP_VISIBLE_DEVICES="0", CUDA_VISIBLE_DEVICES="") as agents:
        assert "only a part of the board" in refusal(agents.hold, CAP)
