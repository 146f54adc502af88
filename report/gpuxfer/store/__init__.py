"""Reads and writes runs, baselines and settings."""
