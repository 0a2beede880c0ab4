"""Endless horizons: a floor under all rewards from the horizon on, and what it adds to a bound on the steps before."""
