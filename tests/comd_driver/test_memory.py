"""The resident memory that a simulation on the host adds to its process."""

import json

from tests.support.launch import PYTHON, run, write_script
from tests.support.needs import PROJECT_ROOT

PROGRAM = """
    import json, sys
    from pathlib import Path

    from comd_driver import resources
    from comd_driver.parallel import Ranks
    from comd_driver.plan import make_plan
    from comd_driver.simulation import Simulation
    from tests.support.comd import parse

    def peak_bytes():
        words = Path("/proc/self/status").read_text().split()
        return 1024 * int(words[words.index("VmHWM:") + 1])

    plan = make_plan(parse(sys.argv[1]), Ranks())
    before = peak_bytes()
    simulation = Simulation(plan)
    anchors = simulation.atoms.anchors[:100].tolist()
    while simulation.atoms.anchors[:100].tolist() == anchors:
        simulation.advance()
    estimate = resources.bytes_needed(plan.decomposition.brick(0), plan.reach_a, plan.lattice_a)
    print(json.dumps([peak_bytes() - before, estimate]))
"""


def test_the_peak_up_to_the_first_rebuild_is_bounded_and_foreseen(tmp_path):
    line, atoms = "-x 40 -y 40 -z 40 -T 2000 --device host --threads 1", 4 * 40**3
    script = write_script(tmp_path, PROGRAM)
    result = run(PYTHON, script, line, env={"PYTHONPATH": PROJECT_ROOT})
    peak_bytes, estimate_bytes = json.loads(result.stdout)
    assert peak_bytes / atoms < 430
    assert peak_bytes < estimate_bytes < 1.5 * peak_bytes
