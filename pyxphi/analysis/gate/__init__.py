"""The regression gate: two groups of repeats, what changed between them, and the verdict."""
