"""Many machines: each against its baseline and the others, and their network in pairs."""
