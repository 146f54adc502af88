"""Reads and writes runs, baselines and the logs of other tools."""
