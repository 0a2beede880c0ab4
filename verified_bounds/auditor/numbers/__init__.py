"""Arithmetic that rounds outward, on whole arrays."""
