"""From logs to typed results. It needs no MPI, sensor or device; `results.py` is the way in."""
