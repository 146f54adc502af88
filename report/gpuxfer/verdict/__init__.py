"""Holds a run against a reference, and says what is slower. It names no causes."""
