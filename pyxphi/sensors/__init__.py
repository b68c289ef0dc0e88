"""Power sources, one file per back end."""
