"""Sweeps: plans, launchers and the search for the cheapest configuration."""
