"""Presents results: as text, a page, JSON, DataFrames or another tool's format."""
