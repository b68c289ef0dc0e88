"""Records a real loop of short phases on a simulated node, whose true power is known."""

import pyxphi
from pyxphi.analysis.logs import open_run
from tests.support.launch import PYXPHI, run
from tests.support.simulated_node import Phi, Rapl, simulated_node
from tests.support.sysfs_tree import phi_text

IDLE = {"host": 40, "card": 50}
# The length in seconds, and the watts.
PHASES = {
    "force": (0.020, {"host": 90, "card": 220}),
    "halo": (0.006, {"host": 150, "card": 110}),
    "reduce": (0.004, {"host": 60, "card": 80}),
}
CHANNEL_OF_SCOPE = {"host": "host", "accelerator": "card"}

_PROGRAM = f"""
import os, pathlib, random, sys, time
import pyxphi
from tests.support.simulated_node import power_switch

rng = random.Random(int(sys.argv[2]))
end_s = time.monotonic() + float(sys.argv[1])
with power_switch() as set_power:
    while time.monotonic() < end_s:
        for name, (length_s, watts) in {PHASES}.items():
            with pyxphi.region(name):
                set_power(**watts)
                time.sleep(length_s * rng.uniform(0.8, 1.2))
    set_power(**{IDLE})

# A simulated card that is held up would carry the loop's power far into the idle window.
card = pathlib.Path(os.environ["PYXPHI_SYSFS"], "class/micras/power")
while not card.read_text().startswith({phi_text(IDLE["card"])!r}):
    time.sleep(0.005)
"""


def record_phases(folder, seconds, idle_s, seed=0):
    """The report's `energy`, and the true joules by phase and scope."""
    script, output = folder / "phases.py", folder / "run"
    script.write_text(_PROGRAM)
    idle = ("--idle-before-s", idle_s, "--idle-after-s", idle_s)
    with simulated_node(folder / "sys", [Rapl(), Phi()], **IDLE) as node:
        command = (*PYXPHI, "record", "-o", output, *idle, script, seconds, seed)
        run(*map(str, command), env=node.env)
    node.read_changes()
    log = open_run(output).ranks[0].log
    events = log.read("events")  # on the monotonic clock, like the truth
    truth_j = {
        name: {
            scope: sum(
                node.joules_until(channel, end_ns) - node.joules_until(channel, start_ns)
                for start_ns, end_ns, *_ in events[log.paths.named(name)[events["path"]]].tolist()
            )
            for scope, channel in CHANNEL_OF_SCOPE.items()
        }
        for name in PHASES
    }
    return pyxphi.load(output).summary()["energy"], truth_j
