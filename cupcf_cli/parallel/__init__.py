"""Threads, progress reporting and thread-safe caching."""
