"""The pictures. Each is laid out once as a `Picture`, which `svg` and `png` then paint."""
