"""A sweep's plan: its settings, its parameters and the TOML file that holds them."""
