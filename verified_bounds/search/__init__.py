"""Finds hints and bad runs. Nothing here is trusted."""
