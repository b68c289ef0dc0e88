"""Presents a sweep's results, which arrive as the plain data that `sweep --json` prints."""
