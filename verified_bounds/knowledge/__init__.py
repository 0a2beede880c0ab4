"""Turns what is known of the transitions into one closed-loop system."""
