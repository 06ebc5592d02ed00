"""The metrics, in one module for each evaluation protocol."""
