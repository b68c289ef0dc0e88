"""What the ranks really got from their nodes, and what other jobs took."""
