"""The steps, drifts and bad nights in a folder of runs."""
