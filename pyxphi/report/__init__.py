"""Presentation of analysed runs: text, pages and exports."""
