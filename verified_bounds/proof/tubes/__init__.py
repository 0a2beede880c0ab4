"""Proofs by tubes."""
