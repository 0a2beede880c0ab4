"""Finds quadratic value functions, and bad runs from them."""
