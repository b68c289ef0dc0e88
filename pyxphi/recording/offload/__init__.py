"""Recording the work that a program hands to a device."""
