"""Compiled loops over arrays and sparse matrices."""
