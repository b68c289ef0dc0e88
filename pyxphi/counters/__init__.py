"""Hardware and software event counters."""
