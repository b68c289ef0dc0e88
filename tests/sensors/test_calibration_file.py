import json
from dataclasses import asdict, replace

import h5py
import pytest

from pyxphi.errors import InputError
from pyxphi.log.tables.power import Description
from pyxphi.recording.options import resolve_options
from pyxphi.recording.provenance import cpu_model
from pyxphi.sensors import calibration_file, gpu_hwmon, phi, rapl
from tests.support import sysfs_tree
from tests.support.launch import PYXPHI, mpirun, run, write_script

FIGURES = {
    "delay_s": 0.02,
    "delay_error_s": 0.001,
    "window_s": 0.05,
    "window_error_s": 0.002,
    "filter_s": 0.01,
    "filter_error_s": 0.003,
    "idle_w": 60.0,
}
CARD = phi.describe("phi", "/sys/class/micras/power")
A100 = Description(
    *("GPU-1-power", "nvml", "accelerator", "power", ("power_mw",), 1e-3),
    origin="nvmlDeviceGetFieldValues on NVIDIA A100",
    device="GPU-1",
)


def entry(sensor, cpu="a CPU", **figures):
    kind = asdict(calibration_file.kind_of(sensor, cpu))
    identity = {"name": sensor.name, "device": sensor.device, "kind": kind}
    return identity | {"calibration": FIGURES | figures}


def text_of(*entries):
    return json.dumps({"format_version": 1, "sensors": entries}, indent=2)


def saved(folder, *entries):
    (folder / "calibration.json").write_text(text_of(*entries))
    return calibration_file.read(folder)


def test_a_gpu_gets_its_own_entry_or_a_like_ones_and_never_an_unlike_ones(tmp_path):
    second, third = (replace(A100, name=f"GPU-{n}-power", device=f"GPU-{n}") for n in (2, 3))
    file = saved(tmp_path, entry(A100, idle_w=61), entry(second, idle_w=55))
    assert [file.find(gpu, "another CPU").idle_w for gpu in (A100, second, third)] == [61, 55, 55]
    for change in (
        {"origin": "nvmlDeviceGetFieldValues on NVIDIA H100"},
        {"origin": "nvmlDeviceGetPowerUsage on NVIDIA A100"},
        {"reading": "energy"},
        {"window_ns": 10**9},
    ):
        assert file.find(replace(A100, **change), "a CPU") is None, change


def test_a_socket_serves_the_sockets_of_the_same_cpu_model(tmp_path):
    for zone, name in {"0": "package-0", "0:0": "dram", "1": "package-1"}.items():
        sysfs_tree.rapl_zone(tmp_path, f"intel-rapl:{zone}", name)
    found = [sensor.description for sensor in rapl.find(resolve_options({"sysfs": tmp_path}))]
    first, second = (each for each in found if each.domain == "package")
    (dram,) = (each for each in found if each.domain == "dram")
    file = saved(tmp_path, entry(first), entry(dram) | {"calibration": None})
    assert asdict(file.find(second, "a CPU")) == FIGURES
    assert file.find(first, "another CPU") is None
    assert file.find(dram, "a CPU") is None


def test_amd_gpus_are_told_apart_by_their_pci_id(tmp_path):
    for number, product in enumerate(["0x740c", "0x740c", "0x74a1"]):
        address = f"0000:0{number}:00.0"
        chip = sysfs_tree.hwmon_chip(tmp_path, number, "amdgpu", {"power1_average": 1}, address)
        sysfs_tree.write(chip / "device" / "device", product)
    gpus = [sensor.description for sensor in gpu_hwmon.find(resolve_options({"sysfs": tmp_path}))]
    file = saved(tmp_path, entry(gpus[0]))
    assert [file.find(gpu, "a CPU") is not None for gpu in gpus] == [True, True, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_reads_the_same(tmp_path, encoding):
    plain = saved(tmp_path, entry(A100))
    plain.path.write_text(text_of(entry(A100)), encoding, newline="\r\n")
    assert calibration_file.read(plain.path) == plain


BAD_FILES = {
    "No such file": None,
    "is not JSON": text_of(entry(A100))[:-9],
    "is not JSON .*recursion": "[" * 100_000,
    "over 1 MiB": " " * (2 << 20),
    "has no integer as its format_version": "[]",
    "format_version 2.*upgrade": '{"format_version": 2}',
    "sensors is missing": '{"format_version": 1}',
    r"sensors\[0\].calibration is missing": text_of(3),
    'delay_s has the wrong type: "20 ms"': text_of(entry(A100, delay_s="20 ms")),
    "window_s is -1, and must be from 0 to 60": text_of(entry(A100, window_s=-1)),
    "idle_w is nan": text_of(entry(A100, idle_w=float("nan"))),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause_and_the_remedy(tmp_path, cause):
    if BAD_FILES[cause] is not None:
        (tmp_path / "n.json").write_text(BAD_FILES[cause])
    with pytest.raises(InputError, match=f"PYXPHI_CALIBRATION.*n.json.*{cause}.*pyxphi calibrate"):
        resolve_options({}, {"PYXPHI_CALIBRATION": str(tmp_path / "n.json")})


def record(tmp_path, file, launcher=(), status=0):
    sysfs_tree.phi_file(tmp_path / "sys", 100)
    program = """
        import sys
        print("loaded", [m for m in ("pyxphi.analysis", "scipy", "pandas") if m in sys.modules])
    """
    flags = "-o", tmp_path / "run", "--sysfs", tmp_path / "sys", "--calibration", file
    return run(*launcher, *PYXPHI, "record", *flags, write_script(tmp_path, program), status=status)


def test_a_recording_stores_the_entry_with_the_sensors_readings(tmp_path):
    file = saved(tmp_path, entry(A100, idle_w=1), entry(CARD, cpu_model()))
    result = record(tmp_path, file.path)
    assert (result.stdout, result.stderr) == ("loaded []\n", "")
    with h5py.File(tmp_path / "run" / "rank-00000.h5") as log:
        assert json.loads(log["power/phi"].attrs["calibration"]) == FIGURES
        assert "calibration" not in log["power/model"].attrs
        assert json.loads(log.attrs["options"])["calibration"] == str(file.path)


def test_a_bad_file_stops_the_recording_before_the_program(tmp_path):
    result = record(tmp_path, tmp_path / "absent.json", status=2)
    assert result.stdout == ""
    assert "--calibration cannot be" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.multirank
@pytest.mark.parametrize(("sensor", "warnings"), [(A100, 1), (CARD, 0)], ids=["unlike", "like"])
def test_a_file_that_fits_no_sensor_costs_the_job_one_warning(tmp_path, sensor, warnings):
    result = record(tmp_path, saved(tmp_path, entry(sensor, cpu_model())).path, mpirun(2))
    assert result.stderr.count("pyxphi:") == result.stderr.count("for no sensor") == warnings
    assert result.stdout.count("loaded") == 2
