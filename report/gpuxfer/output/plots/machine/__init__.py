"""The drawing of a machine: its CPUs, switches, GPUs and links, with the faults marked."""
