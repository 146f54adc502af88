"""What is told of each kind of report, as blocks that any format can draw."""
