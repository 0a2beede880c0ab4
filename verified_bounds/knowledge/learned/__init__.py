"""What a `[[noise]]` entry learns from the log."""
