"""What a log supports, and why a bound is loose. Nothing here is trusted."""
