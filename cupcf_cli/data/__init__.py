"""Named sets, the file reader, ratings and their splits."""
