"""Where the time and the joules of a Python + MPI + accelerator program went."""
