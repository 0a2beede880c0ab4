"""The search for tubes that are cut and merged in mid-run."""
