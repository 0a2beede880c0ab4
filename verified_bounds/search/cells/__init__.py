"""Refines cells."""
