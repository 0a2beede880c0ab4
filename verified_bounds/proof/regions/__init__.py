"""Proofs over one region for each step."""
