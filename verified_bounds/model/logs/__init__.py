"""Logged transitions, as a problem holds them."""
