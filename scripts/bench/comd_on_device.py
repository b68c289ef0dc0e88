"""CoMD on an accelerator: its speed, and how near its kernels and copies come to their limits.

    python scripts/bench/comd_on_device.py cuda
    python scripts/bench/comd_on_device.py opencl --cells 20

The limits are plain copies on the same device in the same run: within its memory, and across the
bus from the same kind of host memory as CoMD's. A kernel's bytes are the least that it must move
(comd_driver/work.py). Use a box whose kernels take a millisecond or more: a shorter time is mostly
the launch's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from comd_driver.arrays import aligned_zeros
from comd_driver.devices.backend import Backend, Buffer, Placement
from comd_driver.devices.choice import open_backend
from comd_driver.errors import ComdError

COPY_BYTES = 256 << 20  # several times any device's cache
COPIES, ROUNDS = 4, 3
PASSES = ("eamDensity", "eamForce")


def bytes_per_s(backend: Backend, copy: Callable[[], object]) -> float:
    times_s = []
    for _ in range(ROUNDS):
        start_s = time.perf_counter()
        with backend.offload("copy", {}):
            for _ in range(COPIES):
                copy()
        times_s.append(time.perf_counter() - start_s)
    return COPIES * COPY_BYTES / min(times_s)


def copy_within(device: str, backend: Any, target: Buffer, source: Buffer) -> None:
    if device == "opencl":
        import pyopencl

        pyopencl.enqueue_copy(backend.queue, target.handle, source.handle)
    else:
        from cuda.bindings import driver

        addresses = target.handle.address, source.handle.address
        if status := driver.cuMemcpyDtoDAsync(*addresses, COPY_BYTES, backend.stream)[0]:
            sys.exit(f"a copy within the GPU failed with {status.name}")


def limits(device: str, backend: Backend) -> tuple[float, float]:
    """Bytes per second: read and written in the device's memory, and across the bus."""
    host = aligned_zeros(COPY_BYTES, dtype=np.uint8)
    host[:] = 1
    source, target = backend.allocate(host, True), backend.allocate(np.empty_like(host), False)
    upward = bytes_per_s(backend, lambda: backend.upload(source, host))
    downward = bytes_per_s(backend, lambda: backend.download(source, host))
    within = bytes_per_s(backend, lambda: copy_within(device, backend, target, source))
    backend.release(source)
    backend.release(target)
    return 2 * within, 2 / (1 / upward + 1 / downward)


def loop_report(device: str, cells: int, steps: int) -> dict[str, Any]:
    flags = f"-x {cells} -y {cells} -z {cells} -N {steps} --device {device} -o run"
    with tempfile.TemporaryDirectory() as folder:
        for words in (f"pyxphi.run {flags}", "pyxphi report run --region loop --json"):
            command = [sys.executable, "-m", *words.split()]
            result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False)
            if result.returncode:
                sys.exit(f"{words} failed")
    return json.loads(result.stdout)


def show(report: dict[str, Any], memory_limit: float, bus_limit: float) -> None:
    loop_s, offloads = report["window_s"], report["offloads"]
    print(f"{1e6 * report['atoms_per_us']:.3g} atom-steps per second")
    print(f"{'':<12}{'% of loop':>10}{'GB/s':>9}{'limit':>9}{'% of it':>9}")

    def row(name: str, moved_bytes: float, time_s: float, limit: float) -> None:
        rate = moved_bytes / time_s
        print(
            f"{name:<12}{100 * time_s / loop_s:10.1f}{rate / 1e9:9.2f}{limit / 1e9:9.2f}"
            f"{100 * rate / limit:9.1f}"
        )

    for name in PASSES:
        declared_bytes = report["roofline"]["regions"][name]["bytes"]
        row(name, declared_bytes, offloads[name]["device_s"], memory_limit)
    copied, copies_s, kernels_s = (
        sum(offload[key] for offload in offloads.values() for key in keys)
        for keys in (("bytes_to_device", "bytes_from_device"), ("transfer_s",), ("device_s",))
    )
    row("bus", copied, copies_s, bus_limit)
    listing_s = kernels_s - sum(offloads[name]["device_s"] for name in PASSES)
    for name, time_s in (("lists", listing_s), ("host", loop_s - kernels_s - copies_s)):
        print(f"{name:<12}{100 * time_s / loop_s:10.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("device", choices=("cuda", "opencl"))
    parser.add_argument("--cells", type=int, default=80, help="along each axis (80)")
    parser.add_argument("--steps", type=int, default=100, help="(100)")
    arguments = parser.parse_args()
    try:
        backend = open_backend(arguments.device, Placement(), None, 1)
    except ComdError as error:
        sys.exit(str(error))
    print(f"{backend.description}; {4 * arguments.cells**3:,} atoms", flush=True)
    memory_limit, bus_limit = limits(arguments.device, backend)
    show(loop_report(arguments.device, arguments.cells, arguments.steps), memory_limit, bus_limit)


if __name__ == "__main__":
    main()
