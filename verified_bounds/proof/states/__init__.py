"""Exact dynamic programming, where the states that runs reach can be counted."""
