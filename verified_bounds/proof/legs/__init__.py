"""Proofs by tubes that are cut and merged in mid-run."""
