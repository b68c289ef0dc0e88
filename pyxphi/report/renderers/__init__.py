"""Draws a document of blocks: one renderer for a terminal, and one for a page."""
