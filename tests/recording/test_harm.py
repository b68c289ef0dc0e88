"""Programs that do unusual things, which a recording must leave as they are."""

import os
import time

import pytest

import pyxphi
from tests.support.launch import PYTHON, PYXPHI, mpirun, run, write_script
from tests.support.native import WORK_IN_C, call_paths, compile_c, record
from tests.support.needs import PROJECT_ROOT
from tests.support.simulated_node import simulated_node

HERE = {"PYTHONPATH": PROJECT_ROOT}
CLOSES_DESCRIPTORS = """
    import os, resource, time, pyxphi
    from pyxphi.recording.job.launcher import launcher_rank

    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    os.mkdir(folder := f"files{launcher_rank()}")
    for first in (3, 0):
        os.closerange(first, 1024)
        # So many, that each number which pyxphi had is now the program's.
        files = [os.open(f"{folder}/{first}-{n}", os.O_RDWR | os.O_CREAT) for n in range(800)]
        for fd in files:
            os.pwrite(fd, b"1" * 100, 0)
        for step in range(100_000):
            with pyxphi.region("step"):
                pass
        pyxphi.end("a warning")
        time.sleep(0.4)
        assert all(os.lseek(fd, 0, os.SEEK_CUR) == 0 for fd in files)
"""


def assert_intact(folder):
    files = list(folder.glob("files*/*"))
    assert len(files) >= 1600
    assert {path.read_bytes() for path in files} == {b"1" * 100}


def test_a_program_that_closes_every_descriptor_keeps_its_files_and_its_recording(tmp_path):
    flags = ("--sample", "--counters", "task-clock", "--power", "rapl")
    with simulated_node(tmp_path / "sys", host=100) as node:
        script = write_script(
            tmp_path,
            CLOSES_DESCRIPTORS.replace('pyxphi.end("a warning")', 'first or pyxphi.end("a")'),
        )
        _, recorded = record(tmp_path, *flags, script, env=node.env)
    assert_intact(tmp_path)
    summary = recorded.summary()
    assert (summary["regions"]["step"]["calls"], summary["complete"]) == (200_000, True)
    assert summary["energy"]["total_j"] == pytest.approx(100 * summary["window_s"], rel=0.05)


@pytest.mark.multirank
def test_so_do_ranks_that_share_a_sensors_command(tmp_path):
    script = write_script(
        tmp_path, CLOSES_DESCRIPTORS.replace("(3, 0)", "(20, 19)").replace("pyxphi.end", "str")
    )
    record(tmp_path, "--power-command", "echo 5", script, launcher=mpirun(2))
    assert_intact(tmp_path)


def test_so_does_a_c_program(tmp_path):
    source = f"""{WORK_IN_C}
        #include <fcntl.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/resource.h>
        #include <sys/stat.h>
        #include <unistd.h>
        #include <xphi.h>
        int main(void) {{
            char name[32], ones[100];
            int files[800];
            setrlimit(RLIMIT_NOFILE, &(struct rlimit){{1024, 1024}});
            mkdir("files", 0777), memset(ones, '1', 100), work(0.05);
            for (int round = 0; round < 2; round++) {{
                for (int fd = 0; fd < 1024; fd++) close(fd);
                for (int n = 0; n < 800; n++)
                    sprintf(name, "files/%d-%d", round, n), files[n] = creat(name, 0666);
                for (int n = 0; n < 800; n++) pwrite(files[n], ones, 100, 0);
                for (int n = 0; n < 100000; n++) xphi_begin("step"), xphi_end("step");
                work(0.1);
                for (int n = 0; n < 800; n++) if (lseek(files[n], 0, SEEK_CUR)) return 1;
            }}
        }}
    """
    _, recorded = record(tmp_path, "--counters", "task-clock", compile_c(tmp_path, source))
    assert_intact(tmp_path)
    assert call_paths(recorded) == {("", "step"): 200_000}


@pytest.mark.parametrize("patches_first", [True, False])
@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.multirank)])
def test_gevent(tmp_path, patches_first, ranks):
    lines = ["from gevent import monkey; monkey.patch_all()", "import pyxphi"]
    source = (
        "\n".join(lines if patches_first else reversed(lines))
        + """
import gevent, sys, time
def nested(depth):
    return gevent.sleep(0) if depth == 0 else list(map(nested, [depth - 1]))
def spin():
    for step in range(2000):
        nested(step % 20)
with pyxphi.record("run", sample=True, sample_hz=10000), pyxphi.region("all"):
    gevent.joinall([gevent.spawn(spin) for _ in range(10)], raise_error=True)
    time.sleep(0.01)
    assert len(sys._current_frames()) == 1
"""
    )
    start = mpirun(ranks) if ranks > 1 else ()
    done = run(*start, PYTHON, write_script(tmp_path, source), cwd=tmp_path, env=HERE)
    assert "pyxphi" not in done.stderr
    assert call_paths(pyxphi.load(tmp_path / "run")) == {("", "all"): ranks}


@pytest.mark.parametrize("is_block", [False, True])
def test_modules_named_like_standard_ones_are_the_programs_alone(tmp_path, is_block):
    for name in ("email", "csv", "json", "random", "signal", "socket", "tokenize"):
        write_script(tmp_path, f"print('my {name}')", f"{name}.py")
    body = "import signal; print(dir(signal)[-1])"
    plain = run(PYTHON, write_script(tmp_path, body), cwd=tmp_path).stdout
    if is_block:
        script = write_script(
            tmp_path, f"import pyxphi\nwith pyxphi.record('run', sample=True): {body}"
        )
        done = run(PYTHON, script, cwd=tmp_path, env=HERE)
    else:
        done = record(tmp_path, "--sample", "program.py")[0]
    assert (done.stdout, done.stderr) == (plain, "")
    assert os.listdir(tmp_path / "run") == ["rank-00000.h5"]
    assert pyxphi.load(tmp_path / "run").summary()["energy"]["total_j"] > 0


@pytest.mark.parametrize("decorator", ["pyxphi.region", "pyxphi.offload"])
@pytest.mark.parametrize("start", [(PYTHON,), (*PYXPHI, "record")], ids=["alone", "recorded"])
def test_deep_recursion_through_a_decorator_is_no_crash(tmp_path, start, decorator):
    source = f"""
        import sys, threading, pyxphi
        sys.setrecursionlimit(10**6)

        @{decorator}
        def depth(n):
            return n and depth(n - 1) + 1

        def descend():
            assert depth(200) == 200
            try:
                depth(100_000)
            except RecursionError as error:
                print("C stack" in str(error) or "Stack overflow" in str(error))  # Python's own

        descend()
        threading.stack_size(1 << 19)
        threading.Thread(target=descend).start()
    """
    done = run(*start, write_script(tmp_path, source), cwd=tmp_path, env=HERE)
    assert set(done.stdout.split()) <= {"True"}
    assert "Error" not in done.stderr


@pytest.mark.parametrize(
    "timer",
    [
        "import signal; signal.setitimer(signal.ITIMER_REAL, 0.1)",
        "import faulthandler; faulthandler.dump_traceback_later(0.1, exit=True)",
    ],
)
def test_a_timer_left_armed_does_not_ring_while_the_log_is_written(tmp_path, timer):
    done, recorded = record(tmp_path, "--idle-after-s", 0.2, write_script(tmp_path, timer))
    assert (done.stderr, recorded.complete) == ("", True)


def test_a_program_that_starts_itself_anew(tmp_path):
    source = """
        import os, sys, pyxphi
        with pyxphi.region("before"):
            print(os.environ.get("AGAIN"), flush=True)
        if "AGAIN" not in os.environ:
            os.environ["AGAIN"] = "yes"
            os.execv(sys.executable, sys.orig_argv)
    """
    done, recorded = record(tmp_path, write_script(tmp_path, source))
    assert done.stdout == "None\nyes\n"
    assert (call_paths(recorded), recorded.complete) == ({("", "before"): 1}, True)
    assert any("replaced itself by exec" in caveat for caveat in recorded.caveats)


def test_a_program_can_use_h5py_after_an_exec_that_failed(tmp_path):
    no_program = write_script(tmp_path, "words", "no_program")
    no_program.chmod(0o755)
    source = f"""
        import os
        try:
            os.execv({str(no_program)!r}, ["no_program"])
        except OSError:
            import h5py
            with h5py.File({str(tmp_path / "own.h5")!r}, "w") as file:
                file.attrs["title"] = "went on"
                print(file.attrs["title"])
    """
    done, recorded = record(tmp_path, write_script(tmp_path, source))
    assert (done.stdout, recorded.complete) == ("went on\n", True)


@pytest.mark.multirank
def test_an_option_lets_the_other_ranks_finish_after_an_exception(tmp_path):
    source = """
        import pathlib, time
        from mpi4py import MPI
        if MPI.COMM_WORLD.gather(1) is None:
            raise KeyError
        time.sleep(2.5)
        pathlib.Path("result").touch()
    """
    words = ("--no-abort-on-error", write_script(tmp_path, source))
    done, recorded = record(tmp_path, *words, launcher=mpirun(2), status=None)
    assert (done.returncode != 0, (tmp_path / "result").exists(), recorded.complete) == (True,) * 3


def test_a_limit_on_the_size_of_files_costs_rows_and_not_the_program(tmp_path):
    source = """
        #include <xphi.h>
        int main(void) { for (int n = 0; n < 8000000; n++) xphi_begin("step"), xphi_end("step"); }
    """
    compile_c(tmp_path, source)
    words = ("--log-limit-mb", 1, "sh", "-c", "ulimit -f 10; ./program")
    done, recorded = record(tmp_path, *words)
    summary = recorded.summary()
    assert done.stderr.count("\n") == done.stderr.count("--log-limit-mb") == 1
    assert summary["regions"]["step"]["calls"] + summary["dropped_events"] == 8_000_000
    assert (recorded.folder / "rank-00000.h5").stat().st_size < 2e6


@pytest.mark.parametrize(("text", "age_s"), [("another job", 3600), ("", 0)])
def test_a_folder_with_nothing_but_a_dead_jobs_claim_can_be_used(tmp_path, text, age_s):
    (tmp_path / "run").mkdir()
    claim = write_script(tmp_path / "run", text, ".pyxphi-claim")
    os.utime(claim, (time.time() - age_s,) * 2)
    assert record(tmp_path, "true")[1].complete
    assert os.listdir(tmp_path / "run") == ["rank-00000.h5"]
