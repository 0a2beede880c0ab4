"""Searches for the policy with the best mean, quantile or CVaR."""
