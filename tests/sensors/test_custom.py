import ctypes
import time

import pytest

import pyxphi
from pyxphi.errors import InputError
from tests.support.launch import PYXPHI, run, write_script
from tests.support.power import (
    NEEDS_A_RUN_WITHOUT_GAPS,
    by_name,
    counted,
    energy_of,
    record_steps,
    window_s,
)
from tests.support.sysfs_tree import write

pytestmark = NEEDS_A_RUN_WITHOUT_GAPS


def test_a_python_function_replaces_the_model(root, folder):
    pyxphi.add_sensor("mine", lambda: 80, covers="host")
    energy = record_steps(folder, sysfs=root)
    assert (energy["source"], sorted(by_name(energy))) == ("measured", ["mine"])
    assert energy["host_j"] == pytest.approx(80 * window_s(folder))


def test_a_file_with_a_counter_that_wraps(root, folder, tmp_path):
    path = write(tmp_path / "millijoules", 99_000)
    pyxphi.add_sensor(
        "fpga", path, covers="accelerator", reading="energy", scale=1e-3, wraps_at=1e5
    )
    energy = record_steps(folder, lambda: write(path, 500.5), sysfs=root)
    assert energy["accelerator_j"] == pytest.approx(1.5005)


def test_a_c_function_is_read_while_the_program_holds_the_gil(root, folder, tmp_path):
    source = write(tmp_path / "meter.c", "int read_watts(double *w) { *w = 45; return 0; }")
    run("cc", "-shared", "-fPIC", "-o", tmp_path / "meter.so", source)
    pyxphi.add_sensor("c", ctypes.CDLL(tmp_path / "meter.so").read_watts, covers="extra")
    pyxphi.add_sensor("python", lambda: 1, covers="part")
    energy = record_steps(folder, lambda: ctypes.PyDLL(None).usleep(600_000), sysfs=root)
    sensors = by_name(energy)
    assert (sensors["c"]["mean_w"], sensors["c"]["unknown_s"]) == (pytest.approx(45), 0)
    assert sensors["python"]["unknown_s"] > 0.5  # a Python function has to wait, and that shows
    assert counted(energy) == ["c", "model"]


def test_a_function_that_raises_costs_one_warning(root, folder, capfd):
    pyxphi.add_sensor("broken", lambda: 1 / 0, covers="host")
    assert record_steps(folder, sysfs=root)["source"] == "modelled"
    assert capfd.readouterr().err.count("ZeroDivisionError") == 1


def test_a_sensor_that_takes_the_models_name_is_pointed_out(root, folder, capfd):
    pyxphi.add_sensor("model", lambda: 5, covers="part")
    assert record_steps(folder, sysfs=root)["total_j"] is None
    assert "a second sensor named model" in capfd.readouterr().err


def test_a_sensor_may_be_added_during_the_recording(root, folder):
    def add():
        pyxphi.add_sensor("late", lambda: 10, covers="extra")
        time.sleep(0.05)

    assert by_name(record_steps(folder, add, sysfs=root))["late"]["mean_w"] == pytest.approx(10)


def test_an_entry_point_adds_its_sensor_and_a_broken_one_stops_nothing(root, folder, tmp_path):
    site = tmp_path / "site"
    write(site / "meters-1.dist-info/METADATA", "Name: meters\nVersion: 1")
    entry_points = "[pyxphi.sensors]\nbroken = no_such_module:add\nrack = meters:add"
    write(site / "meters-1.dist-info/entry_points.txt", entry_points)
    write(
        site / "meters.py",
        "import pyxphi\nadd = lambda: pyxphi.add_sensor('rack', lambda: 9, covers='node')",
    )
    script = write_script(tmp_path, "import time; time.sleep(0.1)")
    on_path = ("sh", "-c", f'PYTHONPATH={site}:$PYTHONPATH exec "$@"', "sh")
    errors = run(*on_path, *PYXPHI, "record", "-o", folder, "--sysfs", root, script).stderr
    assert counted(energy_of(folder)) == ["rack"]
    assert errors.count("the entry point broken failed") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "a/b"}, "cannot be named 'a/b'"),
        ({"covers": "gpu"}, "covers cannot be 'gpu'"),
        ({"reading": "watts"}, "reading cannot be 'watts'"),
        ({"read": 5}, "read cannot be 5"),
        ({"scale": float("nan")}, "scale cannot be nan"),
        ({"window_s": "1"}, "window_s cannot be '1'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        pyxphi.add_sensor(**{"name": "a", "read": float, "covers": "host", **arguments})
