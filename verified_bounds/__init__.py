"""Proved bounds on the return of a policy."""
