"""The POP efficiency metrics."""
