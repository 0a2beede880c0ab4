"""Splits the start region into tubes."""
