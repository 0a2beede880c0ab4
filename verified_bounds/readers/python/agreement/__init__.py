"""The check that a trace and its function agree, on sample points."""
