"""Turns the Paraver traces that Extrae writes into runs."""
