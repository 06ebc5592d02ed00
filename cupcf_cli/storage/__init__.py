"""Atomic file writes and the cache directory."""
