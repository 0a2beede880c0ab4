"""Outside things, read as a problem."""
