"""Affine forms."""
