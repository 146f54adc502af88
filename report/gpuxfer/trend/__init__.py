"""Finds the steps and drifts in a folder of runs."""
