"""Records regions back to back, and shows that all are kept and in how much memory and disk.

.venv/bin/python scripts/bench/burst.py
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyxphi

PROGRAM = """
import sys, pyxphi
step = pyxphi.region("step")
for _ in range(int(sys.argv[1])):
    with step:
        pass
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--regions", type=int, default=50_000_000)
    regions = parser.parse_args().regions
    with tempfile.TemporaryDirectory() as folder:
        script, run = Path(folder, "burst.py"), Path(folder, "run")
        script.write_text(PROGRAM)
        start_s = time.monotonic()
        command = [sys.executable, "-m", "pyxphi", "record", "-o", run, script, str(regions)]
        subprocess.run(command, check=True)
        elapsed_s = time.monotonic() - start_s
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
        disk_bytes = sum(path.stat().st_size for path in run.rglob("*"))
        kept = pyxphi.load(run).profile().calls["step"]
    print(f"kept {kept:,} of {regions:,} regions, in {elapsed_s:.1f} s with the log's writing")
    print(f"peak resident memory {peak_mb:.0f} MB (target 200)")
    print(f"on disk {disk_bytes / regions:.2f} bytes each (target 10)")


if __name__ == "__main__":
    main()
