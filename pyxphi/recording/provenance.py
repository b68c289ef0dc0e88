"""How a run was made."""

import os
import platform
import shlex
import sys
import time
from typing import Any

from pyxphi.recording.options import Options
from pyxphi.sensors.cpu_topology import sibling_groups
from pyxphi.version import VERSION

# A fixed list, because the whole environment may hold secrets and logs get passed around.
_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_PLACES",
    "OMP_PROC_BIND",
    "OPENBLAS_NUM_THREADS",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_CPU_FREQ_REQ",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
)
PACKAGES = ("cupy", "h5py", "jax", "mpi4py", "numba", "numpy", "pyopencl", "scipy", "torch")


def command() -> str:
    return shlex.join(sys.orig_argv)


def at_start(options: Options) -> dict[str, Any]:
    return {
        "command": command(),
        "working_folder": os.getcwd(),
        "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "process_id": os.getpid(),
        "cpu": cpu_model(),
        "cpu_count": os.cpu_count() or 0,
        "cpu_affinity": (cpus := sorted(os.sched_getaffinity(0))),
        **({"cpu_siblings": it} if (it := sibling_groups(cpus, options.sysfs)) else {}),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "pyxphi_version": VERSION,
        "python_version": platform.python_version(),
        "options": vars(options),
        "environment": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
    }


def loaded_package_versions() -> dict[str, str]:
    modules = {name: sys.modules.get(name) for name in PACKAGES}
    return {
        name: str(getattr(module, "__version__", "")) for name, module in modules.items() if module
    }


def mpi_library(mpi: Any) -> str:
    first_line = mpi.Get_library_version().strip("\0 \n").partition("\n")[0]
    return " ".join(first_line.split())


def cpu_model() -> str:
    try:
        with open("/proc/cpuinfo", errors="replace") as lines:
            for line in lines:
                if line.startswith("model name"):
                    return line.partition(":")[2].strip()
    except OSError:
        pass
    return platform.machine()
