"""Functions from logs to tables. They need no MPI, sensor or device."""
