"""Builds source/omp_target.c with the user's compiler, once, into their cache, and loads it."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from ctypes import c_double, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import pyxphi
from comd_driver.devices.backend import source_text
from comd_driver.errors import DeviceAbsentError

BUILD_VARIABLE = "PYXPHI_OMP_BUILD"
_COUNTERS_HEADER = Path(pyxphi.DeviceCounters.include_folder(), "xphi_device_counters.h")
_LONGEST_BUILD_S = 900


class Library:
    """The functions of source/omp_target.c. Arrays are given by their addresses on the host.

    It is never unloaded, because OpenMP's threads outlive any object.
    """

    def __init__(self, path: Path) -> None:
        """Raises `OSError` if the file cannot be loaded, or is another library."""
        library = ctypes.CDLL(str(path))

        def function(name: str, result: Any, *arguments: Any) -> Any:
            try:
                return ctypes.CFUNCTYPE(result, *arguments)((f"comd_omp_{name}", library))
            except AttributeError as error:
                raise OSError(str(error)) from None

        launch = c_int, c_int, c_int, c_int, c_void_p  # device, kernel, first, end, addresses
        self.device_count = function("device_count", c_int)
        self.probe = function("probe", None, c_int, c_void_p)
        self.hold = function("hold", c_void_p, c_int, c_void_p, c_size_t)
        self.release = function("release", None, c_void_p)
        self.copy = function("copy", None, c_int, c_void_p, c_size_t, c_int)
        self.launch_teams = function("launch_teams", None, *launch)
        self.launch_threads = function("launch_threads", c_double, *launch, c_int, c_void_p, c_int)


def built_library(build_command: str | None) -> Path:
    words = _split(build_command or os.environ.get(BUILD_VARIABLE, ""))
    source = source_text("omp_target.c")
    inputs = words, source, platform.machine(), _COUNTERS_HEADER.read_bytes()
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pyxphi"
    library = cache.absolute() / f"comd-omp-{digest}.so"
    try:
        if not library.exists():
            _build_once(words, source, library)
    except OSError as error:
        raise DeviceAbsentError(
            f"the OpenMP library cannot be built in {str(cache)!r}: {error}; set XDG_CACHE_HOME to "
            "a folder that you can write"
        ) from None
    return library


def _split(build_command: str) -> list[str]:
    try:
        words = shlex.split(build_command)
    except ValueError as error:
        raise DeviceAbsentError(f"--omp-build cannot be {build_command!r}: {error}") from None
    if not words:
        raise DeviceAbsentError(
            f"--device omp needs a compiler and its flags in --omp-build or {BUILD_VARIABLE}"
            f", such as 'clang-19 -fopenmp -fopenmp-targets={platform.machine()}-pc-linux-gnu'"
        )
    return words


def _build_once(words: list[str], source: str, library: Path) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        # On a file system without locks each rank builds, and the renaming is still safe.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if library.exists():
            return
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            source_path, output = Path(folder, "omp_target.c"), Path(folder, library.name)
            source_path.write_text(source, encoding="utf-8")
            # The user's flags come after ours, and so win.
            command = [words[0], "-O2", "-std=gnu99", "-fPIC", "-shared", str(source_path)]
            command += [f"-I{_COUNTERS_HEADER.parent}"]
            command += [*words[1:], *_runtime_path(words[0]), "-lm", "-lpthread", "-o", str(output)]
            result = _run(command)
            if result.returncode:
                raise DeviceAbsentError(
                    f"{shlex.join(words)!r} cannot build the OpenMP library: "
                    f"{_first_error(result.stdout)!r}; mend --omp-build"
                )
            output.replace(library)


def _runtime_path(compiler: str) -> list[str]:
    """LLVM keeps its offload runtime where the loader does not look."""
    resources = Path(_run([compiler, "-print-resource-dir"]).stdout.strip())
    folders = [path.parent for path in resources.parent.parent.glob("libomptarget.so*")]
    return [f"-Wl,-rpath,{folders[0]}"] if resources.is_absolute() and folders else []


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_LONGEST_BUILD_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DeviceAbsentError(
            f"the compiler {command[0]!r} cannot be run: {error}; load its module, or mend "
            "--omp-build"
        ) from None


def _first_error(output: str) -> str:
    lines = output.strip().splitlines() or ["it printed nothing"]
    return next((line for line in lines if "error" in line.lower()), lines[-1])[:300]
