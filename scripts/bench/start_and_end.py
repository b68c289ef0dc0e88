"""What starting and ending a recording costs one rank, beside importing h5py.

    python scripts/bench/start_and_end.py [--baseline PYTHON] [--rounds N]

The program does nothing. Each figure is of the whole process with its children, on one core, and
the commands take turns. The baseline is an interpreter that has another release installed. Opens
are counted by strace; "found" leaves out the attempts on files that do not exist.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


def execute(command: list[str], folder: str) -> float:
    """Returns the command's CPU time in seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=ENVIRONMENT, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def count_opens(command: list[str], folder: str) -> tuple[int, int]:
    """Returns how many opens were tried, and how many found their file."""
    trace = Path(folder, "trace")
    execute(["strace", "-f", "-e", "trace=open,openat", "-o", str(trace), *command], folder)
    text = trace.read_text()
    tried = text.count(" open(") + text.count(" openat(")
    return tried, tried - text.count(" ENOENT ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()
    if not shutil.which("strace"):
        sys.exit("install strace")
    record = ["-m", "pyxphi", "record"]
    commands = {
        "import h5py": [sys.executable, "-c", "import h5py"],
        "Python alone": [sys.executable, "empty.py"],
        "record a script": [sys.executable, *record, "empty.py"],
        "record a command": [sys.executable, *record, "true"],
    }
    if arguments.baseline:
        commands["the baseline, a script"] = [arguments.baseline, *record, "empty.py"]
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.py").touch()
        rounds = [
            {name: execute(command, folder) for name, command in commands.items()}
            for _ in range(arguments.rounds + 1)
        ][1:]
        print(f"{'':<24}{'CPU ms':>8}{'of h5py':>9}{'opens':>7}{'found':>7}")
        for name, command in commands.items():
            cpu_ms = 1e3 * statistics.median(each[name] for each in rounds)
            ratio = statistics.median(each[name] / each["import h5py"] for each in rounds)
            tried, found = count_opens(command, folder)
            print(f"{name:<24}{cpu_ms:8.0f}{ratio:9.2f}{tried:7}{found:7}")


if __name__ == "__main__":
    main()
