"""Self-contained HTML pages: one file that opens with no network."""
