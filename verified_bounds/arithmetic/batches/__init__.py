"""Interval instructions over many boxes at once."""
