"""Outward-rounded intervals, affine forms and elementary functions."""
