"""Run an experiment: from its config to folds, and to the work items that threads or Dask execute."""
