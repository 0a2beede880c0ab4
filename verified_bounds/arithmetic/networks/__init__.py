"""Affine bounds through a network. docs/networks.md states the method."""
