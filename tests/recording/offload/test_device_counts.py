from pathlib import Path

import pytest

import pyxphi
from tests.support.counting import SOURCES, need_perf, record
from tests.support.launch import report_json, run
from tests.support.needs import need_program

INCLUDE = f"-I{pyxphi.DeviceCounters.include_folder()}"


def test_a_target_region_counts_on_its_device(tmp_path):
    need_perf()
    clang = need_program("clang-19", "clang-19 clang-tools-19 libomp-19-dev")
    runtime = Path(clang).resolve().parents[1] / "lib"
    target = f"-fopenmp-targets={run(clang, '-dumpmachine').stdout.strip()}"
    flags = ("-O1", "-shared", "-fPIC", "-fopenmp", target, f"-Wl,-rpath,{runtime}", INCLUDE)
    run(clang, *flags, SOURCES / "target_kernel.c", "-o", tmp_path / "kernel.so")
    source = f"""
        kernel = ctypes.CDLL("{tmp_path}/kernel.so").kernel
        kernel.argtypes = [ctypes.c_void_p, ctypes.c_long, ctypes.c_long, ctypes.c_int]
        counters = pyxphi.DeviceCounters()
        for name in ("counted", "counted", "uncounted"):
            with pyxphi.offload(name):
                native.touch(5000)
                kernel(counters.address, counters.words, 1000, name == "counted")
                counters.record()
    """
    env = {"OMP_TARGET_OFFLOAD": "mandatory"}
    record(tmp_path, source, "--counters", "page-faults,nonsense", env=env)
    regions = report_json(tmp_path / "run")["regions"]
    expected = {"page-faults": pytest.approx(6000, abs=300), "nonsense": None}
    assert regions["counted"]["device_counters"] == expected
    assert regions["counted"]["counters"]["page-faults"] >= 16000
    assert regions["uncounted"]["device_counters"] == {"page-faults": None, "nonsense": None}


@pytest.mark.parametrize("language", [("gcc", "-std=c99", "-xc"), ("g++", "-xc++")])
def test_the_header_stands_alone(tmp_path, language):
    (tmp_path / "use").write_text('#include "xphi_device_counters.h"\n')
    compiler = need_program(language[0], language[0])
    strict = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only")
    assert run(compiler, *language[1:], *strict, INCLUDE, tmp_path / "use").stderr == ""


def test_the_knights_corner_block_holds_the_papers_events():
    block = pyxphi.DeviceCounters(["auto"], cpu="knc")._block
    assert (block[0], set(block[1::7])) == (4, {4})
    assert set(block[2::7]) == {0x2A, 0x10F6, 0x2018, 0x2016}


def test_counts_from_elsewhere_give_the_devices_figures(tmp_path):
    source = """
        for _ in range(2):
            with pyxphi.offload("eam"):
                counts = {"VPU_ELEMENTS_ACTIVE": 260, "VPU_INSTRUCTIONS_EXECUTED": 100}
                pyxphi.record_device_counts(counts, cpu="knc")
    """
    record(tmp_path, source)
    report = report_json(tmp_path / "run")
    assert report["regions"]["eam"]["device_counters"]["VPU_ELEMENTS_ACTIVE"] == 520
    assert report["regions"]["eam"]["counters"] == {}
    assert report["counters"]["regions"]["eam"]["device"]["vector_intensity"] == 2.6


@pytest.mark.parametrize("counts", [{"a": -1}, {"a": float("nan")}, {"a": "1"}, {"": 1}, {3: 1}])
def test_bad_counts_are_refused(counts):
    with pytest.raises(pyxphi.InputError):
        pyxphi.record_device_counts(counts)
