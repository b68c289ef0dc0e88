"""Plotly figures, which look the same on a page and in a notebook."""
