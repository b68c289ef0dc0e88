"""Device identities and device timing."""
