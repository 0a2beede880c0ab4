"""Enclosures of the elementary functions, from their series."""
