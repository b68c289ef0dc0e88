"""A synchronous C kernel behind ctypes, with its copies declared.

python docs/examples/ctypes_kernel.py runs/ctypes
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pyxphi

COUNT, ROUNDS, CALLS = 200_000, 100, 3


def build_library():
    source = Path(__file__).with_suffix(".c")
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "kernel.so")
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        library = ctypes.CDLL(built)
    array = np.ctypeslib.ndpointer(np.float64, flags="C_CONTIGUOUS")
    library.upload.argtypes = library.download.argtypes = (array, ctypes.c_size_t)
    library.iterate.argtypes = (ctypes.c_size_t, ctypes.c_int)
    return library


@pyxphi.offload("logistic", flops=3 * COUNT * ROUNDS)
def settle(library, values):
    with pyxphi.transfer(to_device=values):
        if library.upload(values, len(values)):
            raise MemoryError
    library.iterate(len(values), ROUNDS)
    with pyxphi.transfer(from_device=values):
        library.download(values, len(values))


def main():
    library = build_library()
    values = np.linspace(0.1, 0.9, COUNT)
    with pyxphi.record(sys.argv[1] if len(sys.argv) > 1 else None) as recording:
        for _ in range(CALLS):
            settle(library, values)
    np.testing.assert_allclose(values, 0.6)  # the map's fixed point
    print(f"see the figures with: pyxphi report {recording.folder}")


if __name__ == "__main__":
    main()
