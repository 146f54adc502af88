"""Has Slurm or Kubernetes run a check on each node, and keeps track of what became of it."""
