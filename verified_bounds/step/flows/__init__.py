"""Validated integration of a problem's rates through one step. docs/certificate-flows.md gives the rules."""
