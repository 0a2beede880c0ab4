"""The methods of the return-bounds paper, and convex programs."""
