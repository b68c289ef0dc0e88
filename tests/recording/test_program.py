"""`pyxphi record` beside the plain interpreter."""

import signal

import pytest

import pyxphi
from tests.support.launch import PYTHON, PYXPHI, run, write_script

DESCRIBE_ITSELF = """
    import atexit, pickle, sys, threading

    class Own:
        pass

    def at_exit():
        print(type(pickle.loads(pickle.dumps(Own()))).__name__)

    atexit.register(at_exit)
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sorted(globals()), {"numpy", "h5py", "mpi4py.MPI"} & set(sys.modules))
    print([thread.name for thread in threading.enumerate()])
"""


def beside_python(tmp_path, *words):
    plain = run(PYTHON, *words, cwd=tmp_path, status=None)
    measured = run(*PYXPHI, "record", "-o", "run", *words, cwd=tmp_path, status=plain.returncode)
    assert (measured.stdout, measured.stderr) == (plain.stdout, plain.stderr)
    return plain, pyxphi.load(tmp_path / "run")


@pytest.mark.parametrize("words", [["tool/__main__.py"], ["-m", "tool"], ["tool"]])
def test_the_program_sees_what_python_would_show_it(tmp_path, words):
    (tmp_path / "tool").mkdir()
    write_script(tmp_path / "tool", DESCRIBE_ITSELF, "__main__.py")
    plain, log = beside_python(tmp_path, *words, "-o", "x", "--", "-m", "--help")
    assert plain.returncode == 0
    assert log.complete


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("raise SystemExit(7)", 7),
        ("raise SystemExit('in words')", 1),
        ("pyxphi.region('divide')(lambda: 1 / 0)()", 1),
        ("raise pyxphi.InputError('the program may raise these too')", 1),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("def broken(:", 1),
    ],
)
def test_endings_keep_their_status_and_traceback(tmp_path, ending, status):
    write_script(tmp_path, f"import pyxphi\n{ending}\n")
    plain, log = beside_python(tmp_path, "program.py")
    assert plain.returncode == status
    assert any("failed" in caveat for caveat in log.caveats)


def test_a_script_saved_on_windows(tmp_path):
    (tmp_path / "program.py").write_bytes("\ufeffprint('é')\r\nprint(2)\r\n".encode())
    assert beside_python(tmp_path, "program.py")[0].stdout == "é\n2\n"


def test_changing_folder_forking_h5py_threads_and_exit_handlers(tmp_path):
    script = """
        import atexit, multiprocessing, os, sys, threading, time
        import h5py, pyxphi

        @pyxphi.region
        def square(x):
            return x * x

        def late():
            time.sleep(0.05)
            square(1)

        os.chdir("elsewhere")
        atexit.register(square, 2)
        with pyxphi.record("ignored") as joined, pyxphi.region("main"):
            if (child := os.fork()) == 0:
                for number in range(300_000):
                    square(number)
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
            with multiprocessing.get_context("fork").Pool(2) as pool:
                assert pool.map(square, range(3)) == [0, 1, 4]
            with h5py.File("own.h5", "w") as file:
                file["x"] = [square(3)]
        assert joined.folder.name == "run"
        threading.Thread(target=late).start()
    """
    (tmp_path / "elsewhere").mkdir()
    done = run(*PYXPHI, "record", "-o", "run", write_script(tmp_path, script), cwd=tmp_path)
    assert "warning" not in done.stderr
    log = pyxphi.load(tmp_path / "run")
    assert log.profile().calls.to_dict() == {
        "main": 1,
        "square": 300_007,
    }  # the child runs atexit too
    assert log.complete
    assert [path.name for path in (tmp_path / "elsewhere").iterdir()] == ["own.h5"]


def test_functions_become_regions_and_filters_choose_among_them(tmp_path):
    script = """
        import json, threading

        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        def numbers():
            yield from range(4)

        def noise():
            json.dumps(list(numbers()))

        noise()
        thread = threading.Thread(target=fibonacci, args=(5,))
        thread.start()
        thread.join()
    """
    flags = ["--functions", "--functions-include", "__main__,json.dumps"]
    flags += ["--functions-exclude", "*.noise"]
    run(*PYXPHI, "record", "-o", "run", *flags, write_script(tmp_path, script), cwd=tmp_path)
    log = pyxphi.load(tmp_path / "run")
    assert log.profile().calls.to_dict() == {
        "__main__.<module>": 1,
        "__main__.fibonacci": 15,
        "__main__.numbers": 1,
        "json.dumps": 1,
    }
    assert log.profile().recursive_calls["__main__.fibonacci"] == 14
    assert log.summary()["instrumenting_cost_s"] > 0


def test_runs_get_new_folders_and_are_never_overwritten(tmp_path):
    script = write_script(tmp_path, "print('ran')")
    for _ in range(2):
        run(*PYXPHI, "record", script, cwd=tmp_path)
    first, _ = (tmp_path / "pyxphi-runs").iterdir()
    before = (first / "rank-00000.h5").read_bytes()
    refused = run(*PYXPHI, "record", "-o", first, script, status=2)
    assert (refused.stdout, refused.stderr.count("\n")) == ("", 1)
    assert "already holds a run" in refused.stderr
    assert [path.read_bytes() for path in first.iterdir()] == [before]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name a script"),
        (["absent.py"], "absent.py"),
        (["no-such-command"], "no script or command 'no-such-command'"),
        (["-m", "absent"], "'absent'"),
        (["--idle-before-s", "nan", "program.py"], "--idle-before-s cannot be 'nan'"),
        (["-o", "program.py", "program.py"], "a file is in the way"),
    ],
)
def test_bad_usage_gets_one_line_and_leaves_nothing(tmp_path, words, cause):
    write_script(tmp_path, "print('ran')")
    refused = run(*PYXPHI, "record", *words, cwd=tmp_path, status=2)
    assert cause in refused.stderr
    assert refused.stderr.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["program.py"]


def test_importing_pyxphi_loads_nothing_heavy():
    heavy = ["scipy", "pandas", "rich", "jinja2", "plotly", "numpy", "h5py", "mpi4py.MPI"]
    check = f"import sys, pyxphi; print([name for name in {heavy} if name in sys.modules])"
    assert run(PYTHON, "-c", check).stdout == "[]\n"
