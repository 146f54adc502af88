"""Makes a report of each kind: it picks the references, and has their findings diagnosed."""
