"""Bridges to Gymnasium and Stable-Baselines3. Neither is imported until it is used."""
