"""Starts gpuxfer-bench."""
