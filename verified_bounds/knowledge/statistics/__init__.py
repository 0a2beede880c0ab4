"""Binomial tails, and the tests that refuse a log which belies its premises."""
