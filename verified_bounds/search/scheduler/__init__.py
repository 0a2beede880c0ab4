"""Decides which claim and which strategy gets the next turn."""
