"""Decides what changed between a baseline and a run."""
