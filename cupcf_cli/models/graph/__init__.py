"""Rankers that propagate over the user-item graph."""
