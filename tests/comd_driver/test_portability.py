from pathlib import Path

from tests.support.launch import run
from tests.support.needs import PROJECT_ROOT, need, need_program


def test_the_host_kernels_compile_for_aarch64(tmp_path):
    clang = need_program("clang-19", "clang-19")
    headers = Path("/usr/aarch64-linux-gnu/include")
    need(headers.exists(), "the Debian package libc6-dev-arm64-cross is not installed")
    sources = sorted((PROJECT_ROOT / "cython/comd").glob("*.c"))
    flags = ("--target=aarch64-linux-gnu", "-isystem", headers, "-O2", "-Wall", "-Werror")
    run(clang, *flags, "-fopenmp", "-c", *sources, cwd=tmp_path)
    elf_machine = (tmp_path / "path_portable.o").read_bytes()[18:20]
    assert int.from_bytes(elf_machine, "little") == 183
