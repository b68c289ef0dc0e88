"""The remote agent: started locally, in another time namespace, and through a real sshd."""

import getpass
import os
import signal
import subprocess
import time

import numpy as np
import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.log.reader import open_rank
from pyxphi.sensors.remote import AGENT_SOURCE
from tests.support.launch import PYXPHI, run, started, write_script
from tests.support.needs import need, need_program
from tests.support.ports import free_ports
from tests.support.power import (
    NEEDS_A_RUN_WITHOUT_GAPS,
    by_name,
    is_running,
    record_steps,
    wait_until,
    window_s,
)
from tests.support.sysfs_tree import phi_file, write

pytestmark = NEEDS_A_RUN_WITHOUT_GAPS


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / "pyxphi-agent"
    run("cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-o", path, AGENT_SOURCE)
    return path


@pytest.fixture
def card(tmp_path):
    return phi_file(tmp_path / "card", 121)


@pytest.fixture
def ssh(tmp_path):
    """The words that run a command through this test's own sshd, on loopback."""
    sshd = need_program("sshd", "openssh-server")
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key)
    (port,) = free_ports(1)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # its empty root for privilege separation
    config = write(
        tmp_path / "sshd_config",
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {tmp_path}/user.pub\nPasswordAuthentication no\n"
        "KbdInteractiveAuthentication no\nUsePAM no\nPermitUserRC no",
    )
    known = write(tmp_path / "known", f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    with started(sshd, "-D", "-e", "-f", config) as server:
        assert "listening" in server.stderr.readline()
        options = f"-o BatchMode=yes -o IdentityAgent=none -o UserKnownHostsFile={known}"
        yield f"ssh -F none {options} -i {tmp_path}/user -p {port} {getpass.getuser()}@127.0.0.1"


def wait_for_rows(folder, table, is_wanted):
    """Ten of them, in the journal of the recording in progress."""
    wait_until(lambda: is_wanted(open_rank(folder, 0).read(table)).sum() >= 10)


def assert_aligned_to_a_millisecond(folder, energy, offset_ns):
    """Each reading lies where the agent's true clock offset puts it, within the stated error."""
    rank = open_run(folder).ranks[0]
    rows = rank.read("power/remote-0")
    true_ns = rows["agent_ns"][rows["status"] == 0] - offset_ns
    rank.clock.align_in_place(true_ns)
    times_s = pyxphi.load(folder).power().query("sensor == 'remote-0'")["time_s"].to_numpy()
    errors_ns = np.abs(np.round(1e9 * times_s) - true_ns)
    stated_ns = round(1e9 * by_name(energy)["remote-0"]["clock_error_s"])
    assert errors_ns.max() <= stated_ns + 1 < 1_000_000


@pytest.mark.repeats_on_stall(limit_ms=2)
def test_an_agent_with_another_clock_is_aligned_to_a_millisecond(agent, card, root, folder):
    elsewhere = "unshare -Ur --time --fork --monotonic 5000"
    need(run(*elsewhere.split(), "true", status=None).returncode == 0, "no time namespaces")
    energy = record_steps(folder, sysfs=root, power_remote=f"{elsewhere} {agent} {card}")
    assert energy["accelerator_j"] == pytest.approx(121 * window_s(folder))
    assert_aligned_to_a_millisecond(folder, energy, 5000 * 10**9)


@pytest.mark.repeats_on_stall(limit_ms=2)
def test_through_ssh_a_dropped_link_is_a_gap_and_no_agent_is_left(agent, card, ssh, root, folder):
    pids = card.with_name("pids")

    def agents():
        return list(map(int, pids.read_text().split()))

    def drop_the_link():
        link = int(card.with_name("link").read_text())
        os.kill(link, signal.SIGKILL)
        for table in ("power_clocks/remote-0", "power/remote-0"):
            wait_for_rows(folder, table, lambda rows: rows["connection"] == 2)

    there = f"'echo Welcome; echo $$ >>{pids}; exec {agent} {card}'"
    command = f"echo $$ >{card.with_name('link')}; exec {ssh} {there}"
    energy = record_steps(folder, drop_the_link, sysfs=root, power_remote=command)
    wait_until(lambda: not any(map(is_running, agents())))
    assert len(agents()) == 2
    sensor = by_name(energy)["remote-0"]
    assert sensor["mean_w"] == pytest.approx(121)
    assert sensor["unknown_s"] >= 0.4
    assert ("failed reads", False) in [(gap["cause"], gap["bridged"]) for gap in energy["gaps"]]
    assert_aligned_to_a_millisecond(folder, energy, 0)


def test_the_agent_ends_when_the_program_is_killed(agent, card, root, folder, tmp_path):
    pid_file = tmp_path / "pid"
    # In a session of its own, as on another machine, only its input can tell it.
    command = f"setsid sh -c 'echo $$ >{pid_file}; exec {agent} {card}'"
    script = write_script(tmp_path, "import time; print(flush=True); time.sleep(100)")
    with started(*PYXPHI, "record", "-o", folder, "--power-remote", command, script) as program:
        program.stdout.readline()
        pid = int(pid_file.read_text())
        assert is_running(pid)
        program.kill()
    wait_until(lambda: not is_running(pid), limit_s=8)  # before its own limit on silence


def test_an_agent_reads_a_counter_too(agent, root, folder, tmp_path):
    counter = write(tmp_path / "energy", 5_000_000)

    def draw():
        begun_ns = time.monotonic_ns()
        wait_for_rows(folder, "power/box", lambda rows: rows["time_ns"] > begun_ns)
        write(counter, 12_000_000)
        wait_for_rows(folder, "power/box", lambda rows: rows["energy_uj"] == 12_000_000)

    remote = f"name=box covers=host format=microjoules {agent} {counter}"
    assert record_steps(folder, draw, sysfs=root, power_remote=remote)["host_j"] == pytest.approx(7)


def test_an_agent_without_its_file_says_so(agent, root, folder, capfd):
    energy = record_steps(folder, sysfs=root, power_remote=f"{agent} {root}/absent")
    assert energy["accelerator_j"] is None
    assert not energy["complete"]
    assert "absent: No such file" in capfd.readouterr().err


def test_the_agent_answers_pings_however_they_are_cut(agent, card):
    with subprocess.Popen([agent, card], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for piece in (b"noise\n1", b"1 90000", b"00000\n22 9000000000\n"):
            os.write(process.stdin.fileno(), piece)
            time.sleep(0.01)
        lines = process.communicate()[0].decode().splitlines()
    assert [line.split()[1] for line in lines if line.startswith("P ")] == ["11", "22"]
