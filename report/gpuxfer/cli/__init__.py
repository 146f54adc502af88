"""The commands: arguments in, and an exit status out."""
