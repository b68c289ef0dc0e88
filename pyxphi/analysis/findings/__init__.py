"""The largest losses of a run, each put down to its cause."""
