"""`pyxphi record COMMAND` beside the plain command."""

import json
import os
import signal
import subprocess

import pytest

import pyxphi
from tests.support.launch import PYTHON, PYXPHI, ROUTINE_LINE, run, started, write_script
from tests.support.namespaces import unshare
from tests.support.native import WORK_IN_C, call_paths, compile_c, executable_script, record
from tests.support.power import is_running, wait_until
from tests.support.recorded import assert_strictly_nested

WORKER = f"""{WORK_IN_C}
    #include <xphi.h>
    int main(void) {{ xphi_begin("solve"); work(0.3); xphi_end("solve"); }}
"""
COUNTS_SIGNALS = """
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    static volatile sig_atomic_t count;
    static void take(int number) { count++; }
    int main(int argc, char **argv) {
        signal(atoi(argv[1]), take);
        printf("%d\\n", getpid()), fflush(stdout);
        while (!count) usleep(1000);
        for (int nap = 0; nap < 40; nap++) usleep(10000);
        printf("%d\\n", count);
    }
"""


def test_arguments_streams_descriptors_and_environment_pass_through(tmp_path):
    shell = 'printf "[%s]" "$@"; cat; echo oops >&2; echo third >&7; echo "$LC_CTYPE"; exit 7'
    words = ["sh", "-c", shell, "sh", "", "a b", "-o", "--", "*", os.fsdecode(b"\xff")]
    environment = {
        name: value for name, value in os.environ.items() if name[:2] not in ("LC", "LA")
    }
    outcomes = [
        subprocess.run(
            ["sh", "-c", '"$@" 7>&1', "sh", *start, *words],
            input=b"in\0put",
            capture_output=True,
            env=environment,
        )
        for start in ([], [*PYXPHI, "record", "-o", tmp_path / "run"])
    ]
    plain, recorded = ((it.returncode, it.stdout, it.stderr) for it in outcomes)
    assert recorded[:2] == plain[:2]
    assert ROUTINE_LINE.sub("", recorded[2].decode()) == plain[2].decode() == "oops\n"
    assert plain[0] == 7
    assert any("exit with 7" in caveat for caveat in pyxphi.load(tmp_path / "run").caveats)


def test_the_command_starts_with_the_signals_as_it_would_alone(tmp_path):
    words = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    nohup = ["sh", "-c", 'trap "" HUP; exec "$@"', "sh"]
    recorded = run(*nohup, *PYXPHI, "record", "-o", tmp_path / "run", *words)
    assert recorded.stdout == run(*nohup, *words).stdout


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to pyxphi", "to the group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_once(tmp_path, send, number):
    program = compile_c(tmp_path, COUNTS_SIGNALS)
    with started(*PYXPHI, "record", "-o", tmp_path / "run", program, int(number)) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert (process.communicate(timeout=60)[0], process.returncode) == ("1\n", 0)
    assert pyxphi.load(tmp_path / "run").complete


def test_killing_pyxphi_ends_the_command_too(tmp_path):
    program = compile_c(tmp_path, COUNTS_SIGNALS)
    with started(*PYXPHI, "record", "-o", tmp_path / "run", program, 10) as process:
        child = int(process.stdout.readline())
        process.kill()
        wait_until(lambda: not is_running(child))


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGTERM])
def test_a_command_that_a_signal_ends_is_a_killed_run_with_its_open_regions(tmp_path, number):
    source = f"""
        #include <signal.h>
        #include <xphi.h>
        int main(void) {{
            xphi_begin("outer"), xphi_begin("done"), xphi_end("done");
            raise({number});
        }}
    """
    _, recorded = record(tmp_path, compile_c(tmp_path, source), status=-number)
    assert os.listdir(tmp_path / "run") == ["rank-00000.h5"]
    assert not recorded.complete
    assert recorded.profile().open_calls.to_dict() == {"outer": 1, "done": 0}
    assert any(number.name in caveat for caveat in recorded.caveats)


def test_a_shell_script_that_starts_the_program_twice(tmp_path):
    compile_c(tmp_path, WORKER)
    script = executable_script(tmp_path, "#!/bin/sh\n./program | sed s/a/b/\nexec ./program\n")
    done, recorded = record(tmp_path, "--counters", "task-clock", script)
    summary = recorded.summary()
    assert (done.stderr, recorded.caveats) == ("", [])
    assert set(recorded.events().thread) == {0}
    assert summary["regions"]["solve"]["calls"] == 2
    cpu_s = summary["child_processes"]["cpu_s"]
    assert 0.1 < cpu_s < 0.7
    assert summary["regions"]["solve"]["counters"]["task-clock"] == pytest.approx(
        cpu_s * 1e9, rel=0.15
    )
    assert summary["counters"]["process"]["task-clock"] == pytest.approx(cpu_s * 1e9, rel=0.15)
    hottest = recorded.samples().iloc[0]
    assert (hottest.function, os.path.basename(hottest.file)) == ("work", "program.c")
    assert "Hot lines" in run(*PYXPHI, "report", recorded.folder).stdout


def test_a_static_executable_gets_time_and_power_and_reasons(tmp_path):
    program = compile_c(tmp_path, f"{WORK_IN_C}\nint main(void) {{ work(0.4); }}", "-static")
    _, recorded = record(tmp_path, "--counters", "task-clock", program)
    summary = recorded.summary()
    assert summary["window_s"] >= 0.4
    assert summary["energy"]["total_j"] > 0
    assert summary["pop"]["parallel_efficiency"] is None
    for part in ("pop", "samples", "counters", "caveats"):
        assert "is a static executable" in json.dumps(summary[part]), part


def test_work_in_a_child_that_cannot_be_entered_is_no_perfect_efficiency(tmp_path):
    program = compile_c(
        tmp_path, f"{WORK_IN_C}\nint main(void) {{ while (clock() < 400000) work(0.01); }}"
    )
    wrapper = write_script(tmp_path, f"import subprocess\nsubprocess.run(['{program}'], env={{}})")
    _, recorded = record(tmp_path, wrapper)
    assert recorded.summary()["pop"]["parallel_efficiency"] is None
    assert any("cleared environment" in caveat for caveat in recorded.caveats)


def test_python_as_a_command_joins_the_recording(tmp_path):
    source = """
        import pyxphi
        with pyxphi.record("ignored") as recording, pyxphi.offload("step", device="host"):
            pyxphi.metadata(cells=3)
            with pyxphi.paused(), pyxphi.region("hidden"):
                pass
        print(recording.folder.name)
    """
    done, recorded = record(tmp_path, "--", PYTHON, write_script(tmp_path, source))
    assert (done.stdout, recorded.metadata) == ("run\n", {"cells": 3})
    assert call_paths(recorded) == {("", "step"): 1}
    assert recorded.summary()["offloads"]["step"]["device_s"] > 0


@pytest.mark.parametrize(
    "start",
    [
        "",
        "#!/usr/bin/env python3\n",
        "\ufeff#!/usr/bin/python\r\n",
        "#!/bin/sh\n'''exec' false\n' '''\n",
    ],
)
def test_what_ran_as_python_still_does(tmp_path, start):
    source = f"{start}import os, sys\nprint(os.path.basename(sys.modules['pyxphi'].__file__))\n"
    (tmp_path / "tool").write_text(source)
    (tmp_path / "tool").chmod(0o755)
    assert record(tmp_path, "tool")[0].stdout == "__init__.py\n"


def test_a_folder_does_not_hide_the_command_of_its_name(tmp_path):
    (tmp_path / "echo").mkdir()
    assert record(tmp_path, "echo", "found")[0].stdout == "found\n"


@pytest.mark.parametrize(
    ("source", "mode", "status", "cause"),
    [
        ("#!/bin/sh\n", 0o644, 2, "chmod +x"),
        ("#!/bin/sh\r\ntrue\r\n", 0o755, 126, "Windows line ends"),
    ],
)
def test_a_script_that_cannot_start_gets_one_line(tmp_path, source, mode, status, cause):
    write_script(tmp_path, "", "job").write_bytes(source.encode())
    (tmp_path / "job").chmod(mode)
    refused = run(
        *PYXPHI, "record", "job", "-o", cwd=tmp_path, status=status, env={"PYXPHI_OUTPUT": "run"}
    )
    assert cause in refused.stderr
    assert refused.stderr.count("\n") == 1


def test_a_program_that_outlives_its_script_has_its_regions_inside_the_open_one(tmp_path):
    source = f"""{WORK_IN_C}
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #include <xphi.h>
        int main(void) {{
            if (!fork()) return xphi_begin("worker"), xphi_end("worker"), 0;
            wait(NULL), xphi_begin("outer"), fclose(fopen("begun", "w"));
            for (double end = now() + 1; now() < end; usleep(10)) xphi_begin("step"), xphi_end(0);
        }}
    """
    compile_c(tmp_path, source)
    _, recorded = record(tmp_path, "sh", "-c", "./program & until [ -e begun ]; do sleep 0.1; done")
    assert_strictly_nested(events := recorded.events())
    assert list(events.region[events.thread != 0]) == ["worker"]


def test_side_threads_neither_block_a_namespace_nor_keep_a_process_alive(tmp_path):
    unshare("--user")
    source = f"""#define _GNU_SOURCE
        {WORK_IN_C}
        #include <pthread.h>
        #include <sched.h>
        int main(int count, char **words) {{
            work(0.05);
            if (count > 1) pthread_exit(0);
            return unshare(CLONE_NEWUSER);
        }}
    """
    compile_c(tmp_path, source)
    assert record(tmp_path, "sh", "-c", "./program && ./program leave")[1].complete


def test_a_program_built_with_address_sanitizer_runs(tmp_path):
    _, recorded = record(tmp_path, compile_c(tmp_path, WORKER, "-fsanitize=address"))
    assert call_paths(recorded) == {("", "solve"): 1}


def test_a_sweep_of_an_executable(tmp_path):
    source = f"""{WORK_IN_C}
        #include <stdlib.h>
        #include <xphi.h>
        int main(int count, char **words) {{
            xphi_begin("loop"), work(atof(words[1])), xphi_end("loop");
        }}
    """
    plan = f"""
        command = "{PYTHON} -m pyxphi record {compile_c(tmp_path, source)} {{seconds}}"
        region = "loop"
        repeats = 1
        [space]
        seconds = [0.6, 0.1]
        [timing]
        idle_before_s = 0
        idle_after_s = 0
        cooldown_s = 0
    """
    words = ("sweep", write_script(tmp_path, plan, "plan.toml"), "-o", tmp_path / "sweep", "--json")
    (best,) = json.loads(run(*PYXPHI, *words, env={"XDG_STATE_HOME": tmp_path}).stdout)["best"]
    assert best["config"] == {"seconds": 0.1}
    assert 0.1 <= best["time_s"] < 0.5
