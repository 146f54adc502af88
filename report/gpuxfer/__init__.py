"""Measures GPU transfers, verifies the bytes, and judges the speed against a baseline."""
