"""The search for a proof by counted states, and for the run that its values point to."""
