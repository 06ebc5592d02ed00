"""A run's records, their comparison and regression checks, and the run directories that store them."""
