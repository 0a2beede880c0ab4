"""Bounds on a network, as a real function or as run in its own floats."""
