"""Backups of a mean over a grid of cells: proofs that draw no sample."""
