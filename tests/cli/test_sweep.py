import csv
import json
import os
import shlex
import signal
import sys
import time

import pytest

from pyxphi.experiment.storage import read_json
from tests.support.cpufreq_tree import add_cpufreq, cpu_folder, settings
from tests.support.launch import (
    LAUNCHER,
    PYTHON,
    PYXPHI,
    is_open_mpi,
    report_json,
    run,
    started,
    write_script,
)
from tests.support.needs import PROJECT_ROOT
from tests.support.simulated_node import simulated_node
from tests.support.slurm import need_namespaces
from tests.support.sweeps import (
    calls,
    family_of,
    is_alive,
    sweep_json,
    sweep_words,
    wait_for,
    write_plan,
)

# It logs its arguments and the frequency that it found, then does as its first argument says.
PROGRAM = """
    import contextlib, json, os, pathlib, subprocess, sys, time
    import pyxphi

    here, what = pathlib.Path(__file__).parent, sys.argv[1]
    limit = here / "sys/devices/system/cpu/cpufreq/policy1/scaling_max_freq"
    seen = {"arguments": sys.argv[1:], "variable": os.environ.get("GREETING"), "pid": os.getpid()}
    seen["khz"] = limit.exists() and int(limit.read_text())
    hangs = what == "hang" and not (here / "go-on").exists()
    if hangs or what == "litter":
        stubborn = "trap '' TERM; exec sleep 600" if len(sys.argv) > 2 else "exec sleep 600"
        stray = subprocess.Popen(["/bin/sh", "-c", stubborn], start_new_session=True, env={})
        seen["stray"] = stray.pid
    with open(here / "calls", "a") as calls:
        calls.write(json.dumps(seen) + "\\n")
    if hangs:
        time.sleep(600)
    if what == "crash":
        sys.exit("no convergence")
    if what == "meddle":
        limit.write_text("2400000")
    if what != "unrecorded":
        with contextlib.suppress(ZeroDivisionError), pyxphi.record(here / "own"):
            with pyxphi.region("other" if what == "misnamed" else "loop"):
                time.sleep(0.05 / (what != "give up"))
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PYXPHI_SYSFS", str(tmp_path / "sys"))
    return [PYTHON, write_script(tmp_path, PROGRAM), "{what}"]


@pytest.mark.repeats_on_stall(limit_ms=5)
def test_the_protocol_on_a_node_with_a_sensor(tmp_path):
    """The program leaves the node warm, and the test lets it cool."""
    script = write_script(
        tmp_path,
        """
        import sys, time, pyxphi
        from tests.support.simulated_node import set_power

        with pyxphi.record():
            set_power(host=float(sys.argv[1]))
            time.sleep(0.3)
            with pyxphi.region("loop"):
                time.sleep(0.4)
            time.sleep(0.3)
        set_power(host=300)
        """,
    )
    timing = {"idle_before_s": 0.15, "idle_after_s": 0.1, "cooldown_s": 200}
    timing["cooldown_margin_percent"] = 100  # a stalled sensor cannot move a reading across it
    plan = write_plan(
        tmp_path, [PYTHON, script, "{w}"], timing, region="loop", space={"w": [20, 250]}
    )
    second = tmp_path / "sweep/executions/00002"
    with (
        simulated_node(tmp_path / "sys", host=50) as node,
        started(*sweep_words(plan, "--json"), env=node.env) as sweep,
    ):
        wait_for(second.exists, sweep)
        time.sleep(1.5)
        cooled_epoch_s = time.time()
        node.set_power(host=50)
        stdout, stderr = sweep.communicate(timeout=150)

    results = json.loads(stdout)
    assert (results["executions"], results["source"], results["notices"]) == (2, "measured", [])
    assert results["best"][0]["config"] == {"w": 20}
    for each in results["runs"]:
        true_j = each["config"]["w"] * each["time_s"]
        assert each["energy_j"] == pytest.approx(true_j, rel=0.02)
    assert results["runs"][1]["cooldown_end"] == "baseline"
    assert results["runs"][1]["start_epoch_s"] > cooled_epoch_s
    report = report_json(second / "run", "--region", "loop")
    assert results["runs"][1]["time_s"] == report["window_s"]
    assert results["runs"][1]["energy_j"] == report["energy"]["total_j"]
    assert read_json(second / "task.json")["variables"]["PYXPHI_IDLE_BEFORE_S"] == "0.15"
    assert "[1/2] w=" in stderr
    assert " left" in stderr


def test_failures_are_recorded_and_leave_nothing_behind(tmp_path, program):
    hostile = "$(touch pwned); `touch pwned` 'a' {what} =1"
    plan = write_plan(
        tmp_path,
        [*program, "{text}"],
        {"timeout_s": 600},
        region="loop",
        static={"text": [hostile]},
        space={"what": ["litter", "crash", "unrecorded", "misnamed", "give up"]},
        env={"GREETING": "<{text}>"},
    )
    results = sweep_json(plan, cwd=tmp_path, env={"PYTHONPATH": PROJECT_ROOT})
    runs = {each["config"]["what"]: each for each in results["runs"]}
    assert (results["executions"], results["failed"]) == (5, 4)
    assert results["best"][0]["config"] == {"what": "litter"}
    assert "modelled power" in results["notices"][0]
    assert runs["crash"]["reason"] == "the command exited with status 1"
    assert runs["crash"]["output_tail"] == ["no convergence"]
    assert "must record with pyxphi" in runs["unrecorded"]["reason"]
    assert "the program failed on rank 0" in runs["give up"]["reason"]
    assert "'loop'" in runs["misnamed"]["reason"]
    for call in calls(tmp_path):
        assert (call["arguments"][1:], call["variable"]) == ([hostile], f"<{hostile}>")
        assert not is_alive(call.get("stray", call["pid"]))
    assert not (tmp_path / "pwned").exists()
    with (tmp_path / "sweep/results.csv").open() as file:
        rows = {row["what"]: row for row in csv.DictReader(file)}
    assert float(rows["litter"]["energy_j"]) == results["best"][0]["energy_j"]
    assert rows["crash"]["energy_j"] == ""


def test_a_misspelt_region_stops_the_sweep_and_costs_no_execution(tmp_path, program):
    def plan(region):
        return write_plan(tmp_path, program, region=region, space={"what": ["work", "more"]})

    for region in ("lop", "lopo"):
        refusal = run(*sweep_words(plan(region)), status=2).stderr
        assert f"no region '{region}'; it has 'loop'. Correct region" in refusal
        assert len(calls(tmp_path)) == 1
    results = sweep_json(plan("loop"))
    assert (results["executions"], results["failed"], len(calls(tmp_path))) == (2, 0, 2)
    assert "region was 'loop' and is now 'lop'" in run(*sweep_words(plan("lop")), status=2).stderr


def test_a_timed_out_execution_can_be_retried(tmp_path, program):
    plan = write_plan(tmp_path, program, {"timeout_s": 0.5}, space={"what": ["hang"]})
    (stopped,) = sweep_json(plan, status=1)["runs"]
    assert stopped["status"] == "timeout"
    assert not any(is_alive(call[key]) for call in calls(tmp_path) for key in ("pid", "stray"))
    (tmp_path / "go-on").touch()
    plan = write_plan(tmp_path, program, space={"what": ["hang"]})
    assert [each["status"] for each in sweep_json(plan, "--retry-failed")["runs"]] == ["ok"]


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill", "kill all"])
def test_an_ended_sweep_restores_the_frequency_and_resumes(tmp_path, program, ending):
    sysfs = add_cpufreq(tmp_path / "sys")
    before = settings(sysfs)
    space = {"what": ["hang", "work"], "host_frequency_ghz": [1.6]}
    plan = write_plan(tmp_path, program, space=space, seed=1)
    with started(*sweep_words(plan)) as sweep:
        hung = wait_for(lambda: [call for call in calls(tmp_path) if "stray" in call], sweep)[0]
        assert [call["arguments"] for call in calls(tmp_path)] == [["work"], ["hang"]]
        if ending == "Ctrl-C":
            assert "another sweep is running" in run(*sweep_words(plan), status=2).stderr
            os.killpg(sweep.pid, signal.SIGINT)
            assert sweep.wait() == 130
            assert (settings(sysfs), is_alive(hung["pid"])) == (before, False)
        elif ending == "kill":
            sweep.kill()
            wait_for(lambda: settings(sysfs) == before and not is_alive(hung["stray"]))
        else:
            victims = [pid for pid in family_of(sweep.pid) if pid != hung["pid"]]
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for pid in victims:
                    os.kill(pid, number)
            sweep.wait()
            assert settings(sysfs) != before

    (tmp_path / "go-on").touch()
    results = sweep_json(plan)
    assert (results["executions"], results["failed"]) == (2, 0)
    assert [call["arguments"] for call in calls(tmp_path)] == [["work"], ["hang"], ["hang"]]
    assert {call["khz"] for call in calls(tmp_path)} == {1_600_000}
    assert settings(sysfs) == before
    assert not is_alive(hung["pid"])


def test_no_run_is_labelled_with_a_frequency_that_it_did_not_have(tmp_path, program):
    space = {"what": ["meddle"], "host_frequency_ghz": [1.2, 1.8]}
    plan = write_plan(tmp_path, program, space=space)
    assert "has no cpufreq policy" in run(*sweep_words(plan), status=2).stderr
    add_cpufreq(tmp_path / "sys")
    assert "does not offer 1.8 GHz" in run(*sweep_words(plan), status=2).stderr
    assert not calls(tmp_path)

    add_cpufreq(tmp_path / "other", "intel_pstate")
    cpu_folder(tmp_path / "sys").rename(tmp_path / "old")
    cpu_folder(tmp_path / "other").rename(cpu_folder(tmp_path / "sys"))
    plan = write_plan(tmp_path, program, space=space | {"host_frequency_ghz": [1.2]})
    (meddled,) = sweep_json(plan, status=1)["runs"]
    assert "the frequency did not hold" in meddled["reason"]
    assert meddled["energy_j"] is None


def test_the_true_frequency_stands_beside_the_one_that_was_asked_for(tmp_path, program):
    add_cpufreq(tmp_path / "sys", "amd-pstate-epp")
    space = {"what": ["work"], "host_frequency_ghz": [1.23, 1.24]}
    refusal = run(*sweep_words(write_plan(tmp_path, program, space=space)), status=2).stderr
    assert "1.23 and 1.24 GHz are the same frequency here, 1.233 GHz" in refusal
    assert not calls(tmp_path)

    results = sweep_json(
        write_plan(tmp_path, program, space=space | {"host_frequency_ghz": [1.24]})
    )
    for (entry,) in (results[name] for name in ("runs", "configurations", "best")):
        assert entry["config"]["host_frequency_ghz"] == 1.24
        assert entry["true_frequency_ghz"] == 1.233333
    assert any("from 1.24 to 1.233" in notice for notice in results["notices"])
    for name in ("results.csv", "executions.csv"):
        header, row = (tmp_path / "sweep" / name).read_text().splitlines()
        assert (header.endswith(",true_frequency_ghz"), row.endswith(",1.233333")) == (True, True)
    page = (tmp_path / "sweep/results.html").read_text()
    assert "true frequency 1.233 GHz" in page
    assert "true GHz" in page


def test_listed_hosts_are_reached_through_the_remote_shell(tmp_path, program):
    """The stand-in for ssh gives each host its own name and its own sysfs."""
    need_namespaces()
    shell = write_script(
        tmp_path,
        f"""
        echo "Welcome to $1"
        exec unshare --uts --mount sh -c \\
            'hostname $0 && mount --bind {tmp_path}/$0 {tmp_path}/sys && eval "$1"' "$@"
        """,
        "ssh",
    )
    (tmp_path / "sys").mkdir()
    before = [settings(add_cpufreq(tmp_path / host)) for host in "ab"]
    remote_command = shlex.join(map(str, [*program[:2], "work"]))
    plan = write_plan(
        tmp_path,
        ["sh", shell, "{host}", remote_command],
        hosts=["a", "b"],
        remote_shell=["sh", str(shell)],
        static={"nodes": [1], "host_frequency_ghz": [1.6]},
        space={"host": ["a", "b"]},
    )
    runs = {each["config"]["host"]: each for each in sweep_json(plan)["runs"]}
    assert (runs["a"]["status"], runs["a"]["node_names"]) == ("ok", ["a"])
    assert "it ran on b, where the frequency was not set" in runs["b"]["reason"]
    assert sorted(call["khz"] for call in calls(tmp_path)) == [1_600_000, 2_400_000]
    assert (tmp_path / "sweep/executions/00001/hosts.txt").read_text() == "a\n"
    assert [settings(tmp_path / host) for host in "ab"] == before


def test_a_finished_sweep_is_reported_compared_and_kept_from_another_plan(tmp_path, program):
    plan = write_plan(tmp_path, program, system="[b]old", space={"what": ["work"]})
    first = run(*sweep_words(plan)).stdout
    assert "\n! The energy optima rest on modelled power" in first.split("\n\n")[0]
    plan.write_text("# only a comment\n" + plan.read_text())
    assert run(*sweep_words(plan)).stdout == first
    assert len(calls(tmp_path)) == 1

    plan = write_plan(tmp_path, program, system="[b]old", space={"what": ["work", "more"]})
    refusal = run(*sweep_words(plan), status=2).stderr
    assert "space.what was ['work'] and is now ['work', 'more']" in refusal

    plan = write_plan(tmp_path, program, system="new", space={"what": ["work"]})
    both = run(*PYXPHI, "sweep", plan, "-o", tmp_path / "new", "--compare", tmp_path / "sweep")
    assert any(line.startswith("[b]old ") for line in both.stdout.splitlines())


def test_a_dry_run_prints_the_commands_and_the_duration(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(
        'command = "solver {x}"\n[space]\nx = [1, "a b"]\n[timing]\nexpected_run_s = 30'
    )
    lines = run(*sweep_words(plan, "--dry-run")).stdout.splitlines()
    assert sorted(lines[:6]) == ["solver 'a b'  # x=a b"] * 3 + ["solver 1  # x=1"] * 3
    assert lines[-1] == "# expected duration: 6 min to 11 min"
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": ["no-such-solver"]}, "'no-such-solver', which is not a program"),
        ({"command": ["true"], "static": {"nodes": [1, 2]}}, "nodes goes up to 2"),
    ],
)
def test_what_the_machine_cannot_do_is_refused_first(tmp_path, keys, message):
    assert message in run(*sweep_words(write_plan(tmp_path, **keys)), status=2).stderr
    assert not (tmp_path / "sweep/executions").exists()


def test_the_model_search_keeps_to_its_budget_and_confirms_its_winner(tmp_path, program):
    space = {"what": list(range(12))}
    results = sweep_json(
        write_plan(tmp_path, program, space=space), "--search", "model", "--budget", 5
    )
    assert (results["search"], results["executions"], len(calls(tmp_path))) == ("model", 5, 5)
    assert results["runs"][-1]["purpose"] == "confirm"
    assert results["best"][0]["optima"]["energy"]["succeeded"] >= 2


@pytest.mark.multirank
def test_the_papers_experiment_runs_locally(tmp_path):
    example = (PROJECT_ROOT / "docs/examples/paper-sweep.toml").read_text()
    plan = tmp_path / "plan.toml"
    plan.write_text(example.replace("repeats = 3", "repeats = 1").replace("[8, 12]", "[8]"))
    if is_open_mpi():
        (tmp_path / "mpirun").symlink_to(LAUNCHER)
    env = {
        "PATH": os.pathsep.join(
            [str(tmp_path), os.path.dirname(sys.executable), os.environ["PATH"]]
        ),
        **dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), 1),
    }
    results = sweep_json(plan, env=env)
    assert (results["executions"], results["failed"]) == (2, 0)
    (best,) = results["best"]
    assert best["static"] == {"nodes": 1, "devices_per_node": 1, "n": 8}
    assert best["energy_j"] == min(each["energy_j"] for each in results["runs"])
