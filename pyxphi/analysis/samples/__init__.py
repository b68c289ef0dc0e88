"""What the sampling profiler saw: stacks, and their shares by function, line and rank."""
