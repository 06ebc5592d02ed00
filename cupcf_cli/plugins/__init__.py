"""Load user-defined measures, predictors, models and metrics."""
