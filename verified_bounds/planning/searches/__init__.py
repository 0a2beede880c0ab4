"""Searches for a policy. Nothing here is trusted."""
