"""Hyperparameter search on a validation split."""
