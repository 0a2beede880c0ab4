"""Chooses and learns policies."""
