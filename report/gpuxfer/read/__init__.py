"""Turns files into runs."""
