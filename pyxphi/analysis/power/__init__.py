"""From sensors' raw readings to power over time, and to totals that count each joule once."""
