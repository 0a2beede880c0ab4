"""A problem, written out as the files that state it."""
