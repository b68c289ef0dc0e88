"""Presents a sweep: its progress, its results and its dry run."""
