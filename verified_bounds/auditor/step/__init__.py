"""The system of a claim, and one step of it from many regions at once."""
