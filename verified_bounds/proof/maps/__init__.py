"""Proved ranges and maps, for pictures."""
