"""Names causes. Each diagnosis is a pure function of the evidence."""
