import json
import sys

import pytest

from pyxphi.log.folder import log_path
from tests.support.generated_runs import write_generated_run
from tests.support.large_runs import Shape, write_large_run
from tests.support.launch import PYXPHI, mpirun, run
from tests.support.synthetic import write_rank

pytestmark = pytest.mark.multirank

# One start of Python and MPI serves many runs.
EVERY_OUTPUT = """
import sys, pyxphi.cli
for folder in sys.argv[2:]:
    page = f"{folder}.{sys.argv[1]}.html"
    assert pyxphi.cli.main(["report", folder, "--json", "--html", page]) == 0
    assert pyxphi.cli.main(["report", folder]) == 0
assert pyxphi.cli.main(["compare", *sys.argv[2:], "--json"]) == 0
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    shape = Shape(6000, ranks=12, step_ms=20, ranks_per_node=4, has_mpi=True, has_offloads=True)
    write_large_run(folder, shape)
    return folder


@pytest.mark.parametrize("flags", [[], ["--region", "halo", "--show", "all"]])
def test_several_processes_print_the_same_report_once(cluster, flags):
    alone = run(*PYXPHI, "report", cluster, *flags)
    spread = run(*mpirun(2), *PYXPHI, "report", cluster, *flags)
    assert (spread.stdout, spread.stderr) == (alone.stdout, "")


def test_runs_of_every_shape_give_the_same_text_json_and_page(tmp_path, cluster):
    folders = [tmp_path / str(seed) for seed in range(12)]
    for seed, folder in enumerate(folders):
        write_generated_run(folder, seed)
    script = [sys.executable, "-c", EVERY_OUTPUT]
    alone = run(*script, "alone", cluster, *folders)
    spread = run(*mpirun(3), *script, "spread", cluster, *folders)
    assert (spread.stdout, spread.stderr) == (alone.stdout, alone.stderr)
    for folder in (cluster, *folders):
        pages = (folder.with_suffix(f".{name}.html").read_bytes() for name in ("alone", "spread"))
        assert len(set(pages)) == 1, folder


def test_the_work_is_done_in_every_process():
    program = """
import os, sys
from pyxphi.cli.spreading import run_spread
def where(number):
    return number, os.getpid()
def command(map_):
    numbers, processes = zip(*map_(where, range(1000)))
    print(numbers == tuple(range(1000)), len(set(processes)))
    return 0
sys.exit(run_spread(command))
"""
    assert run(*mpirun(3), sys.executable, "-c", program).stdout == "True 3\n"


def test_a_file_that_another_process_finds_damaged_is_left_out(tmp_path):
    for rank in range(2):
        regions = [("a", n + (n * n % 97) / 200, n + 1) for n in range(20_000)]
        write_rank(tmp_path, rank, size=2, regions=regions)
    content = bytearray(log_path(tmp_path, 1).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    log_path(tmp_path, 1).write_bytes(content)
    assert run(sys.executable, "-c", f"import pyxphi; pyxphi.load({str(tmp_path)!r})").stderr == ""
    summary = json.loads(run(*mpirun(2), *PYXPHI, "report", tmp_path, "--json").stdout)
    assert (summary["ranks_read"], summary["regions"]["a"]["calls"]) == (1, 20_000)
    assert "rank-00001.h5 is damaged" in summary["caveats"][0]


def test_an_error_is_said_once_and_every_process_exits_with_2(cluster):
    each = ["sh", "-c", '"$@"; echo status $?', "sh", *PYXPHI]
    result = run(*mpirun(2), *each, "report", cluster, "--region", "forces")
    assert result.stdout.split() == ["status", "2"] * 2
    assert (
        result.stderr.count("the run has no region 'forces'")
        == len(result.stderr.splitlines())
        == 1
    )


def test_without_a_launcher_mpi_is_never_loaded(cluster):
    program = (
        "import sys, pyxphi.cli; pyxphi.cli.main(sys.argv[1:]); print('mpi4py.MPI' in sys.modules)"
    )
    assert run(sys.executable, "-c", program, "report", cluster).stdout.endswith("\nFalse\n")


@pytest.mark.parametrize("where", ["item", "result"])
def test_a_failure_in_the_middle_of_an_exchange_ends_the_job(where):
    program = """
import sys
from pyxphi.cli.spreading import run_spread
class TooLarge:
    def __reduce__(self):
        raise MemoryError
def result(item):
    return TooLarge()
items = [TooLarge() if sys.argv[1] == "item" else 0] * 4
sys.exit(run_spread(lambda map_: len(list(map_(result, items)))))
"""
    result = run(*mpirun(2), sys.executable, "-c", program, where, status=None, timeout_s=60)
    assert result.returncode
    assert "of the analysis stopped with MemoryError" in result.stderr


def test_the_others_begin_while_the_first_process_does_something_else(tmp_path):
    program = """
import os, pathlib, sys, time
from pyxphi.cli.spreading import run_spread
folder = pathlib.Path(sys.argv[1])
def square(number):
    (folder / str(number)).touch()
    time.sleep(0.01)
    return number * number
def command(map_):
    def meanwhile():
        while not (folder / "3").exists():
            time.sleep(0.001)
        print(list(map_(abs, [-1, -2])))
    print(list(map_(square, range(300), meanwhile=meanwhile)) == [n * n for n in range(300)])
    try:
        list(map_(square, range(9), meanwhile=lambda: 1 / 0))
    except ZeroDivisionError:
        print(list(map_(square, range(4))))
    return 0
sys.exit(run_spread(command))
"""
    printed = run(*mpirun(3), sys.executable, "-c", program, tmp_path).stdout
    assert printed.splitlines() == ["[1, 2]", "True", "[0, 1, 4, 9]"]
