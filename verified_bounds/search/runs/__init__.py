"""Simulates runs, and finds the worst."""
