import argparse
import asyncio.base_events
import types
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from pyxphi.profiler import _profiler, elf, symbols
from tests.support.counting import library
from tests.support.launch import run
from tests.support.needs import need_program


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def test_python_line_tables_decode_as_the_interpreter_decodes_them():
    checked = 0
    for module in (argparse, asyncio.base_events):
        for code in code_objects(compile(Path(module.__file__).read_text(), "x", "exec")):
            for start, end, line in code.co_lines():
                for offset in (start, end - 2) if line is not None else ():
                    assert _profiler.line_at(code.co_linetable, code.co_firstlineno, offset) == line
                    checked += 1
    assert checked > 5000


def functions_in(path):
    places = symbols.native_places(bytes(path), list(range(0, min(path.stat().st_size, 16384), 4)))
    return {name for _, name, _, _ in places if name}


def test_cpp_names_are_readable_and_stripped_functions_take_no_neighbours_name(tmp_path):
    source = tmp_path / "kernel.cpp"
    source.write_text(
        "namespace md { int before(int x) { return x + 1; } }\n"
        "static int hidden(int x) { for (int i = 0; i < 9; i++) x = x * x + i; return x; }\n"
        "int after(int x) { return hidden(x); }\n"
    )
    compiler = need_program("g++", "g++")
    run(compiler, "-shared", "-fPIC", source, "-o", tmp_path / "full.so")
    run(compiler, "-shared", "-fPIC", "-s", source, "-o", tmp_path / "stripped.so")
    full = elf.locate(tmp_path / "full.so", list(range(16384)))
    hidden = [offset for offset, place in full.items() if "hidden" in (place.function or "")]
    assert {"md::before(int)", "hidden(int)"} <= functions_in(tmp_path / "full.so")
    assert {p.function for p in elf.locate(tmp_path / "stripped.so", hidden).values()} == {None}


@given(st.data())
def test_a_damaged_library_raises_nothing(data):
    image = bytearray(library("workloads", "-fopenmp", "-g").read_bytes())
    places = st.integers(6, 700) | st.integers(len(image) - 2500, len(image) - 1)
    for at, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=8)):
        image[at] = value
    length = data.draw(st.just(len(image)) | st.integers(0, len(image)))
    assert set(elf.locate_in(bytes(image[:length]), [0x1100, 0x1200])) <= {0x1100, 0x1200}


def test_an_intrinsic_is_charged_to_the_line_that_used_it():
    answer = (
        "0x0000000000001130\n/usr/lib/gcc/x86_64-linux-gnu/12/include/avxintrin.h:143\n"
        "/src/a b.c:12 (discriminator 3)\n/src/a b.c:40\n0x1140\n??:0\n0x1150\ncrtstuff.c:?\n"
        "0x1160\n/src/./x.f90:7:3\n"
    )
    assert symbols.parse_lines(answer) == {0x1130: ("/src/a b.c", 12), 0x1160: ("/src/x.f90", 7)}


def test_source_text_is_read_as_python_reads_it(tmp_path):
    path = tmp_path / "old.py"
    path.write_bytes(b"# coding: latin-1\r\n\x0c\r\n\tx = '\xe9'\r\n")
    assert symbols.source_lines(path, [3], is_python=True)[-1] == (3, "    x = '\xe9'")
    assert symbols.source_lines(tmp_path / "<string>", [1], is_python=True) == []
