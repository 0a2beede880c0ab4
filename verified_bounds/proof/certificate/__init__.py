"""The certificate, and what its claims amount to."""
