"""What an offload costs the host, beside the same timing written by hand.

python scripts/bench/offload_cost.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

import pyxphi

CALLS, ROUNDS = 2000, 9


def cost_us(function, finish):
    start = time.perf_counter()
    for _ in range(CALLS):
        function()
    finish()
    return (time.perf_counter() - start) / CALLS * 1e6


def opencl_cases():
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    kernel = cl.Program(context, "__kernel void empty(int n) {}").build().empty
    times = []

    def launch():
        return kernel(queue, (1,), None, np.int32(0))

    def by_hand():
        event = launch()
        event.wait()
        times.append(event.profile.end - event.profile.start)

    cases = {
        "launch alone": launch,
        "launch, wait and read the profile by hand": by_hand,
        "launch in an offload": pyxphi.offload(launch),
    }
    return cases, queue.finish


def main():
    cases, finish = opencl_cases()
    cases["empty synchronous offload"] = pyxphi.offload("empty", device="host")(lambda: None)
    costs = {name: [] for name in cases}
    with tempfile.TemporaryDirectory() as folder, pyxphi.record(Path(folder, "run")):
        for _ in range(ROUNDS):
            for name, function in cases.items():
                costs[name].append(cost_us(function, finish))
    peer = np.median(costs["launch, wait and read the profile by hand"])
    for name, values in costs.items():
        print(f"{name:45} {np.median(values):7.1f} µs  {np.median(values) / peer:5.2f} of by hand")


if __name__ == "__main__":
    main()
