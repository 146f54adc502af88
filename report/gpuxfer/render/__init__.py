"""Shows results, with one module for each kind of output."""
