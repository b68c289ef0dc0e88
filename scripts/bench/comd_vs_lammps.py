"""CoMD on the host, with recording on, against Debian's LAMMPS (`-sf opt`) on the same potential.

    python scripts/bench/comd_vs_lammps.py            32,000 atoms: one core, 2 ranks, 2 threads
    python scripts/bench/comd_vs_lammps.py --large    500,000 and 2,048,000 atoms: speed and memory

It needs the Debian packages lammps and lammps-data. The programs run in turn, and each ratio is the
median over rounds of that round's ratio, because a shared machine's speed drifts. Every run takes
CoMD's default 100 steps, so both programs rebuild their lists. A round of --large takes 4 minutes.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

STEPS = 100
POTENTIAL = Path("/usr/share/lammps/potentials/Cu_u6.eam")
LAMMPS_LAUNCHER = ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n")
OWN_LAUNCHER = (str(Path(sys.executable).with_name("mpirun")), "-n")

# CoMD's default problem. The lists are checked at every step, so no pair is missed.
LAMMPS_INPUT = """
units metal
lattice fcc 3.615 origin 0.25 0.25 0.25
region crystal block 0 {cells} 0 {cells} 0 {cells}
create_box 1 crystal
create_atoms 1 box
pair_style eam
pair_coeff 1 1 {potential}
velocity all create 600 12345 dist gaussian mom yes loop geom
neighbor 0.5 bin
neigh_modify every 1 delay 0 check yes
fix verlet all nve
timestep 0.001
thermo 10
run {steps}
"""


class Measured(NamedTuple):
    us_per_atom_step: float
    peak_bytes_per_atom: float  # of the largest process, its interpreter and libraries included


def execute(command: list[object], folder: str) -> tuple[str, int]:
    """The output, and the peak resident bytes."""
    words = [str(word) for word in command]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(words)} failed:\n{output}")
    return output, 1024 * usage.ru_maxrss


def lammps(cells: int, ranks: int = 1) -> Measured:
    launcher = [*LAMMPS_LAUNCHER, ranks] if ranks > 1 else []
    with tempfile.TemporaryDirectory() as folder:
        script = LAMMPS_INPUT.format(cells=cells, steps=STEPS, potential=POTENTIAL)
        Path(folder, "in").write_text(script)
        output, peak = execute([*launcher, "lmp", "-sf", "opt", "-in", "in"], folder)
    loop_s = float(re.search(r"Loop time of (\S+)", output)[1])
    return per_atom(loop_s, peak, cells)


def comd(cells: int, ranks: int = 1, threads: int = 1, simd: str = "") -> Measured:
    launcher = [*OWN_LAUNCHER, ranks] if ranks > 1 else []
    flags = ["-x", cells, "-y", cells, "-z", cells, "-N", STEPS, "-p", POTENTIAL, "-o", "run"]
    flags += ["--device", "host", "--threads", threads, *(["--simd", simd] if simd else [])]
    report = [sys.executable, "-m", "pyxphi", "report", "run", "--region", "loop", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        _, peak = execute([*launcher, sys.executable, "-m", "pyxphi.run", *flags], folder)
        loop_s = json.loads(execute(report, folder)[0])["window_s"]
    return per_atom(loop_s, peak, cells)


def per_atom(loop_s: float, peak_bytes: int, cells: int) -> Measured:
    atoms = 4 * cells**3
    return Measured(1e6 * loop_s / atoms / STEPS, peak_bytes / atoms)


def show(name: str, rounds: list[dict[str, Measured]], ours: str, peer: str) -> None:
    times = [[measured[key].us_per_atom_step for measured in rounds] for key in (ours, peer)]
    ratios = [theirs / own for own, theirs in zip(*times, strict=True)]
    own_us, peer_us = map(statistics.median, times)
    print(
        f"{name:<46}{own_us:7.3f}{peer_us:8.3f}{statistics.median(ratios):7.2f}"
        f"  ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def usual_size(round_count: int, simd: str) -> None:
    rounds = [
        {
            "lammps": lammps(20),
            "comd": comd(20, simd=simd),
            "ranks": comd(20, ranks=2, simd=simd),
            "lammps ranks": lammps(20, ranks=2),
            "threads": comd(20, threads=2, simd=simd),
        }
        for _ in range(round_count)
    ]
    show("32,000 atoms, one core, against LAMMPS", rounds, "comd", "lammps")
    show("2 ranks, against LAMMPS on 2 ranks", rounds, "ranks", "lammps ranks")
    show("2 threads, against LAMMPS on 2 ranks", rounds, "threads", "lammps ranks")


def large_round(simd: str) -> dict[str, Measured]:
    """The short runs stand on both sides of the long ones, which cancels a steady drift."""
    small = [comd(20, simd=simd) for _ in range(2)]
    before, peer, after = comd(50, simd=simd), lammps(50), comd(50, simd=simd)
    small += [comd(20, simd=simd) for _ in range(2)]
    huge = comd(80, simd=simd)
    small += [comd(20, simd=simd) for _ in range(2)]
    return {"lammps": peer, "comd": mean([before, after]), "small": mean(small), "huge": huge}


def mean(runs: list[Measured]) -> Measured:
    times, peaks = zip(*runs, strict=True)
    return Measured(statistics.mean(times), max(peaks))


def large_sizes(round_count: int, simd: str) -> None:
    rounds = [large_round(simd) for _ in range(round_count)]
    show("500,000 atoms, one core, against LAMMPS", rounds, "comd", "lammps")
    show("500,000 atoms, against our own 32,000", rounds, "comd", "small")
    show("2,048,000 atoms, against our own 32,000", rounds, "huge", "small")
    own, peer = (rounds[0][key].peak_bytes_per_atom for key in ("comd", "lammps"))
    print(f"peak bytes per atom at 500,000 atoms: {own:.0f}, and LAMMPS {peer:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--large", action="store_true", help="500,000 and 2,048,000 atoms")
    parser.add_argument("--rounds", type=int, help="by default 3, or 1 with --large")
    parser.add_argument("--simd", default="", help="a vector path other than the fastest")
    arguments = parser.parse_args()
    if not (shutil.which("lmp") and POTENTIAL.exists()):
        sys.exit("install the Debian packages lammps and lammps-data")
    print(f"{'µs per atom and step':<46}{'ours':>7}{'other':>8}{'speed':>7}", flush=True)
    if arguments.large:
        large_sizes(arguments.rounds or 1, arguments.simd)
    else:
        usual_size(arguments.rounds or 3, arguments.simd)


if __name__ == "__main__":
    main()
