"""A system, and the enclosure of one step of it."""
