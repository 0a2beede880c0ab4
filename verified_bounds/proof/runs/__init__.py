"""Rigorous replay of one run."""
