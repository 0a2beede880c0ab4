"""The problem as one expression graph."""
