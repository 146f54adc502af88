"""Names causes. Each diagnosis is a pure function from the evidence to causes."""
