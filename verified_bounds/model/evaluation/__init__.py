"""The values of nodes: exactly at a point, enclosed over boxes, or in plain floats."""
