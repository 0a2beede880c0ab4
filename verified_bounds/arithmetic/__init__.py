"""Outward-rounded intervals, affine forms and elementary functions."""

from verified_bounds.arithmetic.compiling import announce_compiling, find_a_cache

announce_compiling()
find_a_cache()
