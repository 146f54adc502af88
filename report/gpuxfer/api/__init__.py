"""Whole workflows. Each returns a report, and none prints or exits."""
