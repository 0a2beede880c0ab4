"""The proof `backups`: bounds on a mean or a whole distribution, from the last step to the first."""
