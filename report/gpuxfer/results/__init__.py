"""What a run, a baseline and a verdict are. Every other package builds on these."""
