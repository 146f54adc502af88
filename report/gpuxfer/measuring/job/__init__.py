"""Collectives between the tasks that srun, mpirun or torchrun has started."""
