"""The passes for continuous time and for requirements."""
