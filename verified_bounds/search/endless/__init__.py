"""The search for the tail of an endless problem."""
