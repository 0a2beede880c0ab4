"""Finds the hints for proofs about laws. Nothing here is trusted."""
