"""Proofs by cells: Algorithm 1."""
