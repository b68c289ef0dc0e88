"""Chooses the configurations to run, and finds the optima among those that ran."""
