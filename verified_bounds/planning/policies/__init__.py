"""Planned policies, and how they are written down."""
