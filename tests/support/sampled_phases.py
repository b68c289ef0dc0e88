"""Records an unmarked C program on a simulated node, whose true joules by function are known."""

import itertools

from tests.support import native
from tests.support.simulated_node import Rapl, simulated_node

WATTS = {"assemble": 80, "solve": 160, "smooth": 120}
_IDLE_W = 40

# All three spin in the same function, so only their callers tell the samples apart.
_PROGRAM = (
    native.WORK_IN_C
    + r"""
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    static int changes;
    static void set_power(int watts) { dprintf(changes, "%.0f host %d\n", 1e9 * now(), watts); }
    #define PHASE(name, watts) __attribute__((noinline)) void name(void) { \
        set_power(watts); work(0.005 + 0.010 * drand48()); }
    PHASE(assemble, 80) PHASE(solve, 160) PHASE(smooth, 120)
    int main(int count, char **words) {
        changes = open(words[1], O_WRONLY | O_APPEND);
        srand48(atoi(words[3]));
        for (double end = now() + atof(words[2]); now() < end; smooth()) assemble(), solve();
        set_power(40);
    }
"""
)


def record_functions(folder, seconds, seed=0, flags=()):
    """Returns the report's `energy`, and the true joules by function."""
    program = native.compile_c(folder, _PROGRAM)
    with simulated_node(folder / "sys", [Rapl()], host=_IDLE_W) as node:
        changes = node.root / "power-changes"
        _, run = native.record(folder, *flags, program, changes, seconds, seed, env=node.env)
    steps = [(int(at), float(watts)) for at, _, watts in map(str.split, changes.open())]
    truth_j = {
        name: sum(
            w * (end - start) / 1e9
            for (start, w), (end, _) in itertools.pairwise(steps)
            if w == watts
        )
        for name, watts in WATTS.items()
    }
    return run.summary()["energy"], truth_j
