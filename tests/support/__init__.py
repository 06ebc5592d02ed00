"""Sample data, reference implementations and helpers that tests share."""
