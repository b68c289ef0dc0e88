"""Ranks in real namespaces: which of them count as one node."""

import contextlib
import uuid

import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from tests.support.launch import PYXPHI, ROUTINE_LINE, started, write_script
from tests.support.namespaces import unshare
from tests.support.sysfs_tree import write

WATTS = 100
PROGRAM = """
    import glob, os, time
    open(f"arrived-{os.getpid()}-{os.environ['PYXPHI_RANK']}", "w").close()
    while len(glob.glob("arrived-*")) < 2:
        time.sleep(0.01)
    time.sleep(1)
"""


def add_meter(sysfs):
    chip = sysfs / "class/hwmon/hwmon0"
    write(chip / "name", "power_meter")
    write(chip / "power1_average", WATTS * 10**6)


def record_in_containers(tmp_path, set_up, env, *namespaces):
    """`set_up` gives the shell commands that make each rank's container."""
    script = write_script(tmp_path, PROGRAM)
    with contextlib.ExitStack() as stack:
        processes = []
        for rank in (0, 1):
            shell = f'{set_up(rank)} && exec "$@"'
            words = (*unshare("--uts", "--mount", *namespaces), "sh", "-c", shell, "sh")
            own = {"PYXPHI_RANK": rank, "PYXPHI_SIZE": 2, "PYXPHI_JOB": tmp_path, **env}
            command = (*words, *PYXPHI, "record", "-o", "run", script)
            processes.append(stack.enter_context(started(*command, env=own, cwd=tmp_path)))
        said = "".join(process.communicate(timeout=100)[1] for process in processes)
        assert ROUTINE_LINE.sub("", said) == ""
    summary = pyxphi.load(tmp_path / "run").summary()
    names = [rank.node for rank in open_run(tmp_path / "run").ranks]
    return names, summary["energy"]["recorded_j"] / summary["window_s"]


MODEL = {"PYXPHI_POWER": "model", "PYXPHI_MODEL_IDLE_W": WATTS, "PYXPHI_MODEL_CORE_W": 0}


def test_containers_with_names_of_their_own_are_one_node(tmp_path):
    names, watts = record_in_containers(tmp_path, "hostname box{}".format, MODEL, "--net")
    assert (names, watts) == (["box0", "box0"], pytest.approx(WATTS, rel=0.01))


def test_a_sensor_that_two_containers_have_mounted_counts_once(tmp_path):
    add_meter(tmp_path / "host")
    (tmp_path / "sys").mkdir()
    mounts = "mount -t tmpfs none sys && mkdir sys/class && mount --bind host/class sys/class"
    env = {"PYXPHI_SYSFS": tmp_path / "sys"}
    names, watts = record_in_containers(tmp_path, f"hostname box{{}} && {mounts}".format, env)
    assert (names, watts) == (["box0", "box0"], pytest.approx(WATTS, rel=0.01))


def test_machines_whose_containers_have_one_name_are_two_nodes(tmp_path):
    def set_up(rank):
        write(tmp_path / f"boot{rank}", uuid.UUID(int=rank))
        return f"hostname box && mount --bind boot{rank} /proc/sys/kernel/random/boot_id"

    names, watts = record_in_containers(tmp_path, set_up, MODEL, "--net")
    assert names == ["box", "box (2)"]
    assert 1.5 * WATTS < watts < 2.01 * WATTS  # each is sampled only while its rank runs
