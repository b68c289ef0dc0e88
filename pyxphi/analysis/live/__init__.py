"""A running job, followed at a cost that does not grow with its length."""
