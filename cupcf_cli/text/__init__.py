"""Escaping and formatting of text."""
