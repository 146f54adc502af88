"""Each module turns a view, or a report, into the text of one format."""
