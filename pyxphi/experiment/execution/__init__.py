"""Runs one configuration on its nodes, and reads its time and energy."""
