"""Validated flows: what the rates do within one step, as docs/certificate-flows.md specifies."""
