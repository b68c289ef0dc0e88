"""Every table of the log: its columns, its attributes, and what their values mean."""
