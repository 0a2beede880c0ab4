"""The proofs that use one region for each step: `boxes`, `convex`, `ball` and `fonteneau`."""
