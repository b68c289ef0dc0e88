"""Turns other tools' traces into runs."""
