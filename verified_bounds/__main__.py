"""`python -m verified_bounds`."""

from verified_bounds.cli import run

run()
