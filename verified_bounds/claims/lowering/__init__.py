"""From a problem and its sources to a system, one pass at a time."""
