"""libxphi by itself, under AddressSanitizer and ThreadSanitizer."""

import tomllib
from pathlib import Path

import pytest

from pyxphi.log.c_headers import write_headers
from tests.support.launch import run
from tests.support.needs import PROJECT_ROOT, need_program

CORE = PROJECT_ROOT / "cython" / "core"


@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_the_core_is_clean_and_needs_no_python(tmp_path, sanitizer):
    write_headers(tmp_path)
    patterns = tomllib.loads((CORE / "core.build.toml").read_text())["sources"]
    sources = [path for pattern in patterns for path in CORE.glob(pattern)]
    flags = ("-O1", "-g", "-D_GNU_SOURCE", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all")
    folders = (f"-I{CORE.parent}", f"-I{tmp_path}")
    stress = Path(__file__).with_name("stress.c")
    run(need_program("gcc", "gcc"), *flags, *folders, stress, *sources, "-o", tmp_path / "stress")
    # Older sanitizers cannot cope with the address randomisation of newer kernels.
    done = run("setarch", "--addr-no-randomize", "./stress", cwd=tmp_path)
    events, ended, work = map(int, done.stdout.split())
    assert (done.stderr, events - 1, work) == ("", ended, 8 * 20_000)  # the worker left one open
