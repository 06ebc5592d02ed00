"""Render tables in each output format. A renderer yields chunks of text, and holds one batch of rows at a time."""
