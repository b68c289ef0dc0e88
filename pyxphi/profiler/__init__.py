"""The sampling profiler's symbols: native functions and source lines."""
