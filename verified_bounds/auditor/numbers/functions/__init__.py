"""Enclosures of the real functions that a formula may use. `table.py` lists them."""
