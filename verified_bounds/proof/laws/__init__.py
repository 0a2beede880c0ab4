"""Proofs about the law of the return. docs/certificate-laws.md is their specification."""
