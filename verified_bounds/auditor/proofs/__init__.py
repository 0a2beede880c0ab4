"""The proofs that follow steps: cells, shared cells and tubes."""
