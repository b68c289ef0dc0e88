"""Plans and made-up executions for the tests of `pyxphi sweep`."""

import json
import time
from pathlib import Path

from pyxphi.experiment.records import Execution
from tests.support.launch import PYXPHI, run

NO_WAITING = {"idle_before_s": 0, "idle_after_s": 0, "cooldown_s": 0}


def write_plan(folder, command, timing=None, **keys):
    """JSON's values are TOML's too."""
    keys = {"command": [str(word) for word in command], "repeats": 1, **keys}
    keys["timing"] = NO_WAITING | (timing or {})
    lines = [
        f"{name}{inner and '.'}{inner} = {json.dumps(item)}"
        for name, value in keys.items()
        for inner, item in (value.items() if isinstance(value, dict) else [("", value)])
    ]
    path = Path(folder, "plan.toml")
    path.write_text("\n".join(lines))
    return path


def sweep_words(plan, *flags):
    return (*PYXPHI, "sweep", plan, "-o", plan.parent / "sweep", *flags)


def sweep_json(plan, *flags, **keywords):
    return json.loads(run(*sweep_words(plan, "--json", *flags), timeout_s=280, **keywords).stdout)


def executions_of(samples, static=None, source="measured"):
    """`samples` pairs each configuration with its (seconds, joules); None is a failure."""
    made = []
    for config, results in samples:
        for result in results:
            if result:
                rest = {
                    "status": "ok",
                    "time_s": result[0],
                    "energy_j": result[1],
                    "source": source,
                }
            else:
                rest = {"status": "failed", "reason": "it broke", "output_tail": ["<b>why</b>"]}
            made.append(Execution(len(made) + 1, static or {}, config, "grid", **rest))
    return made


def calls(folder):
    """What a test's program has logged, one line of JSON each time that it started."""
    path = folder / "calls"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def wait_for(condition, process=None):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def family_of(process_id):
    """A process and its descendants."""
    children = Path(f"/proc/{process_id}/task/{process_id}/children").read_text().split()
    return [process_id, *(pid for word in children for pid in family_of(int(word)))]


def is_alive(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
