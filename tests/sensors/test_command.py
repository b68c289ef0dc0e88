import signal
import time
from pathlib import Path

import pytest

from tests.support.launch import PYXPHI, started, write_script
from tests.support.power import (
    NEEDS_A_RUN_WITHOUT_GAPS,
    by_name,
    counted,
    is_running,
    record_steps,
    wait_until,
    window_s,
)
from tests.support.sysfs_tree import phi_file, write

pytestmark = NEEDS_A_RUN_WITHOUT_GAPS


@pytest.mark.parametrize(
    "command",
    [
        "while :; do printf '250.5 W\\r\\n'; sleep 0.02; done",
        "every=0.02 printf 250.5",
        "every=0.02 echo 'Reading: 0.2505 kW' | cut -d: -f2",
        "yes 250.5",
    ],
    ids=["streams", "prints once", "pipeline", "floods"],
)
def test_a_command_that_prints_watts_stands_for_the_node(root, folder, command):
    energy = record_steps(folder, sysfs=root, power_command=command)
    assert (energy["source"], counted(energy)) == ("measured", ["command-0"])
    assert energy["total_j"] == pytest.approx(250.5 * window_s(folder))


def test_commands_say_what_they_cover(root, folder):
    phi_file(root, 100)
    lines = {"name=wall": 500, "name=disk covers=extra": 20, "name=fpga covers=accelerator": 30}
    commands = [f"{settings} every=0.02 echo {watts}" for settings, watts in lines.items()]
    energy = record_steps(folder, sysfs=root, power_command=commands)
    assert counted(energy) == ["fpga", "phi", "wall-less-accelerators"]
    assert energy["total_j"] == pytest.approx(500 * window_s(folder))
    assert energy["accelerator_j"] == pytest.approx(130 * window_s(folder))


def test_a_command_that_fails_costs_one_warning_with_its_own_words(root, folder, capfd):
    energy = record_steps(folder, sysfs=root, power_command="echo no BMC here >&2; exit 3")
    assert energy["source"] == "modelled"
    assert by_name(energy)["command-0"]["energy_j"] is None
    assert capfd.readouterr().err.count("the command failed: no BMC here") == 1


def test_a_command_that_fails_for_a_while_leaves_a_gap(root, folder, tmp_path):
    meter = write(tmp_path / "meter", 100)

    def work():
        time.sleep(0.5)

    def fail():
        meter.unlink()
        time.sleep(0.6)
        write(meter, 100)

    options = {"power": "command", "power_command": f"every=0.01 cat {meter}"}
    energy = record_steps(folder, work, fail, work, sysfs=root, **options)
    assert "failed reads" in [gap["cause"] for gap in energy["gaps"] if not gap["bridged"]]
    assert not energy["complete"]


def test_a_command_that_prints_several_numbers_at_once_is_pointed_out(root, folder):
    energy = record_steps(folder, sysfs=root, power_command="every=0.01 printf '100\\n200\\n'")
    assert any("several numbers at once" in note for note in energy["notes"])


@pytest.mark.parametrize("ending", [None, signal.SIGKILL], ids=["ends", "is killed"])
def test_no_command_outlives_the_run(root, folder, tmp_path, ending):
    pid_file, go, forked = (tmp_path / name for name in ("pid", "go", "forked"))
    stubborn = f"trap '' TERM PIPE; echo $$ >{pid_file}; while :; do echo 5; sleep 0.05; done"
    script = write_script(
        tmp_path,
        f"""
        import os, time
        if os.fork() == 0:  # a child that lives on must not keep the command alive
            open("{forked}", "w").close()
            os.close(1), os.close(2)
            while os.path.exists("{forked}"):
                time.sleep(0.02)
            os._exit(0)
        while not os.path.exists("{go}"):
            time.sleep(0.02)
        """,
    )
    flags = ("-o", folder, "--sysfs", root, "--power-command", stubborn)
    try:
        with started(*PYXPHI, "record", *flags, script) as program:
            wait_until(forked.exists)
            pid = int(Path(pid_file).read_text())
            assert is_running(pid)
            program.send_signal(ending) if ending else go.touch()
            program.wait(60)
        wait_until(lambda: not is_running(pid))
    finally:
        forked.unlink(missing_ok=True)
