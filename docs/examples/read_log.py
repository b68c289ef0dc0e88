"""Reads a run with h5py alone: python read_log.py DIR"""

import sys
from pathlib import Path

import h5py

for log_path in sorted(Path(sys.argv[1]).glob("rank-*.h5")):
    with h5py.File(log_path) as log:
        print(f"rank {log.attrs['rank']} on {log.attrs['node']}")
        events = log["events"][:]
        names = log["paths"]["name"][events["path"]]
        seconds = (events["end_ns"] - events["start_ns"]) / 1e9
        for name in sorted(set(names)):
            print(f"  {name.decode()}: {seconds[names == name].sum():.6f} s")
        for sensor, readings in log["power"].items():
            print(f"  sensor {sensor}: {len(readings)} readings ({readings.attrs['units']})")
