"""The hardware settings that a sweep holds during an execution, and restores after it."""
