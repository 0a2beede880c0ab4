"""Proofs by quadratic value functions."""
