"""Writes runs and baselines."""
