"""Probability laws: the draws of a random system, and the proof that samples its runs."""
