"""Turns the logs of NVIDIA's tools into runs. docs/importing.md gives the units and the mapping."""
